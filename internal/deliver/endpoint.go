package deliver

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/revocation"
)

const defaultMaxBacklog = 100_000

// sender knows one wire format.
type sender interface {
	// request makes one attempt's request. Its errors hold no secret.
	request(ctx context.Context, d *delivery) (request, error)
	// refusal says why an answer means that trying again is useless, or is empty.
	refusal(status int, body []byte) string
	// samples are harmless deliveries for trying the endpoint out, in order.
	samples(now time.Time) ([]delivery, error)
}

type request struct {
	url    config.Secret
	header http.Header
	body   []byte
}

// endpoint is one place that deliveries go to.
type endpoint struct {
	sender
	// id is what operators call it, and the queue of its deliveries and dead
	// letters: "acme/main", "caep:acme/idp" or "alert:slack".
	id           string
	kind         string
	tenant, name string
	url          config.Secret
	retry        []time.Duration
	timeout      time.Duration
	maxBacklog   int
	// stateKey names its stored state. It includes the URL, so that an endpoint
	// that is given a new address is not still failing or disabled.
	stateKey string
}

func webhookID(tenant, name string) string { return tenant + "/" + name }

func channelID(name string) string { return "alert:" + name }

// retrySpan is how long the retry schedule lasts.
func (e *endpoint) retrySpan() (sum time.Duration) {
	for _, pause := range e.retry {
		sum += pause
	}
	return sum
}

// directory is the endpoints of one config. It is built again after a reload.
type directory struct {
	config *config.Config
	all    []*endpoint // sorted by id
	byID   map[string]*endpoint
	// byTenant has the alert channels under no name.
	byTenant map[string][]*endpoint
}

func (s *Service) endpoints() *directory {
	cfg := s.config.Get()
	if dir := s.directory.Load(); dir != nil && dir.config == cfg {
		return dir
	}
	dir := &directory{config: cfg, byID: map[string]*endpoint{}, byTenant: map[string][]*endpoint{}}
	for _, t := range cfg.Tenants {
		for _, w := range t.Webhooks {
			dir.add(&endpoint{
				sender: webhookSender{w}, id: webhookID(t.Name, w.Name), kind: kindWebhook, tenant: t.Name, name: w.Name,
				url: w.URL, retry: w.Retry, timeout: w.Timeout, maxBacklog: w.MaxBacklog,
			})
		}
		for _, r := range t.CAEP {
			dir.add(&endpoint{
				sender: caepSender{r, s.transmitter}, id: revocation.ReceiverID(t.Name, r.Name), kind: kindCAEP, tenant: t.Name, name: r.Name,
				url: r.URL, retry: r.Retry, timeout: r.Timeout,
			})
		}
	}
	for _, a := range cfg.Alerts {
		dir.add(&endpoint{
			sender: alertSender{a}, id: channelID(a.Name), kind: kindAlert, name: a.Name,
			url: a.URL, retry: alertRetry, timeout: alertTimeout,
		})
	}
	slices.SortFunc(dir.all, func(a, b *endpoint) int { return cmp.Compare(a.id, b.id) })
	s.directory.Store(dir)
	return dir
}

func (dir *directory) add(e *endpoint) {
	e.maxBacklog = cmp.Or(e.maxBacklog, defaultMaxBacklog)
	e.stateKey = e.id + "@" + bus.Hash(e.url.Reveal())
	dir.all, dir.byID[e.id] = append(dir.all, e), e
	dir.byTenant[e.tenant] = append(dir.byTenant[e.tenant], e)
}
