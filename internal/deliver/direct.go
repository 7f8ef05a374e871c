package deliver

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

// directGrace is how long a stopping process still tries to send its notices.
const directGrace = time.Second

// Direct sends notices to the alert channels from memory, for an alerts.Alarm. Each
// channel gets them in order, and on the schedule of stored ones.
type Direct struct {
	// service has only what one attempt needs.
	service *Service
	running context.Context
	stop    context.CancelFunc
	sending sync.WaitGroup
	// last has, by endpoint, a channel that is closed once its latest notice is delivered or given up.
	last map[string]chan struct{}
	// audiences are those of the open incidents.
	audiences map[string]*alerts.Audience
}

// NewDirect does no I/O. Close must follow.
func NewDirect(cfg *config.Live, log *slog.Logger) *Direct {
	d := &Direct{service: &Service{config: cfg, log: log, client: newClient()}, last: map[string]chan struct{}{}, audiences: map[string]*alerts.Audience{}}
	d.running, d.stop = context.WithCancel(context.Background())
	return d
}

// Send returns at once. One goroutine may call it, until Close.
func (d *Direct) Send(n alerts.Notice) {
	dir := d.service.endpoints()
	audience := d.audiences[n.Incident].With(n, dir.config.Alerts, false)
	if d.audiences[n.Incident] = audience; n.Status == alerts.StatusResolved {
		delete(d.audiences, n.Incident)
	}
	for _, channel := range dir.config.Alerts {
		n, gets := audience.NoticeFor(channel, n)
		if !gets {
			continue
		}
		to := dir.byID[channelID(channel.Name)]
		before, done := d.last[to.id], make(chan struct{})
		d.last[to.id] = done
		d.sending.Go(func() {
			defer close(done)
			if before != nil {
				<-before
			}
			if why := d.send(to.id, n); why != "" {
				d.service.log.Error("an alert was not delivered", "endpoint", to.id, "key", n.Key, "error", why)
			}
		})
	}
}

// send says why it gave up, if it did.
func (d *Direct) send(endpointID string, n alerts.Notice) (why string) {
	what, err := alertOf(n)
	if err != nil {
		return err.Error()
	}
	for step := 0; ; step++ {
		to := d.service.endpoints().byID[endpointID] // a reload may have mended its URL
		if to == nil {
			return "the channel has left the config"
		}
		a, err := d.service.attempt(d.running, to, &what)
		if err != nil {
			return err.Error()
		}
		if a.delivered() || a.refused || step == len(to.retry) || !bus.Pause(d.running, max(jitter(to.retry[step]), a.retryAfter)) {
			return a.Error
		}
	}
}

// Close gives the notices under way a moment, and then drops them.
func (d *Direct) Close() {
	defer time.AfterFunc(directGrace, d.stop).Stop()
	d.sending.Wait()
	d.stop()
	d.service.client.CloseIdleConnections()
}
