package deliver

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/peers"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/revocation"
	"github.com/fuseline/fuseline/internal/sim"
)

const (
	operatorToken = "operator-token-0123456789abcdef"
	viewerToken   = "viewer-token-0123456789abcdef"
	publicURL     = "https://fuseline.example"
	number        = "+447400123456"
)

var secret = delivertest.Secret("current")

// configOf has one tenant, acme, with these lines of its own, then the top-level ones.
func configOf(t *testing.T, tenant string, top ...string) *config.Config {
	t.Helper()
	text := sim.ProvidersYAML("http://127.0.0.1:1") + fmt.Sprintf(`
admin: {tokens: [{name: oncall, secret: %s, role: operator}, {name: wall, secret: %s, role: viewer}]}
tenants:
  acme: {keys: [{secret: acme-key-0123456789abcdef}], %s}
%s
`, operatorToken, viewerToken, tenant, strings.Join(top, "\n"))
	cfg, err := config.Parse([]byte(text), t.TempDir(), configtest.Types())
	must(t, err)
	return cfg
}

func hook(name string, r *delivertest.Receiver, more string) string {
	return fmt.Sprintf("{name: %s, url: %q, secret: %s, %s}", name, r.URL+"/hooks/url-secret", secret, more)
}

func hooks(each ...string) string { return "webhooks: [" + strings.Join(each, ", ") + "]" }

// fuser is an engine with all that it needs.
type fuser struct {
	*Engine
	t           *testing.T
	mux         *admin.Mux
	bus         *bus.Bus
	revocations *revocation.Service
	stops       []func()
}

func (f *fuser) stop() {
	for _, stop := range f.stops {
		stop()
	}
}

type fuserOption func(*fuserOptions)

type fuserOptions struct {
	servesP0 bool
	capacity int
}

func withoutP0(o *fuserOptions) { o.servesP0 = false }

func startFuser(t *testing.T, server *bustest.Server, cfg *config.Config, options ...fuserOption) *fuser {
	t.Helper()
	o := fuserOptions{servesP0: true, capacity: jobs.MaxPerKind}
	for _, set := range options {
		set(&o)
	}
	b, live, registry := server.Connect(), config.NewLive(cfg), prometheus.NewRegistry()
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	store := jobs.NewStore(b)
	runner := jobs.NewRunner(store, rand.Text(), log, registry)
	erasures := history.NewClient(b).Ledger
	fleet := peers.NewView(peers.Deps{ID: rand.Text(), Bus: b, Config: live, Log: log, Metrics: registry})
	fleet.JoinAsIngest()
	fleet.JoinAsFuser()
	must(t, fleet.Prepare(t.Context()))
	revocations := revocation.NewService(revocation.Deps{Bus: b, Peers: fleet, Erasures: erasures, Config: live, Jobs: store, Log: log, PublicURL: publicURL})
	service := NewService(Deps{Bus: b, Peers: fleet, Erasures: erasures, Config: live, Jobs: store, Log: log, Transmitter: revocations.Transmitter})
	must(t, service.Prepare(t.Context()))
	watchdog := alerts.NewWatchdog(b, store, runner)
	engine := NewEngine(service, runner, watchdog, registry, o.servesP0)
	engine.capacity = o.capacity
	if o.servesP0 {
		revocations.HandleJobs(runner, engine)
	}
	manager := alerts.NewManager(alerts.Deps{Bus: b, Config: live, Jobs: store, Runner: runner, Log: log, Notify: engine.Notify, MayLack: engine.MayLackChannels})
	f := &fuser{Engine: engine, t: t, bus: b, revocations: revocations, mux: admin.NewMux(live, b, log)}
	for _, run := range []func(context.Context) error{engine.Run, manager.Run, watchdog.Run, runner.Run, fleet.Run} {
		f.stops = append(f.stops, bustest.Run(t, run))
	}
	engine.Routes(f.mux)
	bustest.Eventually(t, "the runner", func() bool { return runner.Loaded(kindWebhook) && runner.Loaded(kindDeadLetter) })
	return f
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func verdict(id string) Event {
	return Event{Tenant: "acme", ID: id, Type: TypeVerdict, Decision: "allow", Time: time.Now(), Data: fmt.Appendf(nil, `{"id":%q,"phone":%q}`, id, number)}
}

func (f *fuser) publish(prefix string, n int) {
	f.t.Helper()
	for i := range n {
		must(f.t, f.Publish(f.t.Context(), verdict(fmt.Sprint(prefix, i))))
	}
}

// request asks the operator API: a GET if body is nil.
func (f *fuser) request(token, path string, body any) *httptest.ResponseRecorder {
	f.t.Helper()
	data, err := json.Marshal(body)
	must(f.t, err)
	req := httptest.NewRequestWithContext(f.t.Context(), http.MethodPost, "/admin/v1/webhooks"+path, bytes.NewReader(data))
	if body == nil {
		req.Method = http.MethodGet
	}
	req.Header.Set("Authorization", "Bearer "+token)
	res := httptest.NewRecorder()
	f.mux.ServeHTTP(res, req)
	for _, private := range []string{"url-secret", secret, number[1:]} {
		if strings.Contains(res.Body.String(), private) {
			f.t.Errorf("%s shows %s: %s", path, private, res.Body)
		}
	}
	return res
}

func ask[T any](f *fuser, path string, body any) (answer T) {
	f.t.Helper()
	res := f.request(operatorToken, path, body)
	if res.Code/100 != 2 {
		f.t.Fatalf("%s: %d %s", path, res.Code, res.Body)
	}
	must(f.t, json.Unmarshal(res.Body.Bytes(), &answer))
	return answer
}

func (f *fuser) awaitEndpoint(id, what string, holds func(EndpointStatus) bool) (status EndpointStatus) {
	f.t.Helper()
	bustest.Eventually(f.t, id+": "+what, func() bool {
		all := ask[Endpoints](f, "", nil).Endpoints
		status = all[slices.IndexFunc(all, func(s EndpointStatus) bool { return s.Endpoint == id })]
		return holds(status)
	})
	return status
}

func (f *fuser) awaitDrained(id string) {
	f.t.Helper()
	f.awaitEndpoint(id, "an empty backlog", func(s EndpointStatus) bool { return s.Backlog == 0 })
}

func (f *fuser) awaitDeadLetters(id string, n int) []DeliveryStatus {
	f.t.Helper()
	f.awaitEndpoint(id, fmt.Sprint(n, " dead letters"), func(s EndpointStatus) bool { return s.DeadLetters == n && s.Backlog == 0 })
	return ask[Deliveries](f, "/dead-letters?endpoint="+id, nil).Deliveries
}

// records are the fields of those of one type.
func (f *fuser) records(recordType string) (fields []string) {
	f.t.Helper()
	for seq := uint64(1); ; {
		msg, err := f.bus.Stream(bus.StreamRecords).GetMsg(f.t.Context(), seq, jetstream.WithGetMsgSubject(bus.SubjectRecords))
		if err != nil {
			return fields
		}
		var r bus.Record
		must(f.t, bus.RecordFormat.Decode(msg.Header, msg.Data, &r))
		if seq = msg.Sequence + 1; r.Type == recordType {
			fields = append(fields, string(r.Fields))
		}
	}
}

func (f *fuser) awaitCondition(key string, firing bool) {
	f.t.Helper()
	want := fmt.Sprintf(`{"key":%q,"firing":%t`, key, firing)
	bustest.Eventually(f.t, want, func() bool {
		return slices.ContainsFunc(f.records(records.TypeCondition), func(fields string) bool { return strings.HasPrefix(fields, want) })
	})
}

func distinct(requests []delivertest.Request) int {
	ids := map[string]bool{}
	for _, r := range requests {
		ids[r.ID()] = true
	}
	return len(ids)
}
