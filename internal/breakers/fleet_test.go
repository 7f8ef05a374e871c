package breakers

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
)

type fleet struct {
	t      *testing.T
	server *bustest.Server
	cfg    *config.Config
	bus    *bus.Bus
}

func newFleet(t *testing.T, breaker string) *fleet {
	t.Parallel()
	return newSerialFleet(t, breaker)
}

// newSerialFleet is for bustest.Simulate.
func newSerialFleet(t *testing.T, breaker string) *fleet {
	server := bustest.NewServer(t)
	return &fleet{t: t, server: server, cfg: breakerstest.Config(t, breaker), bus: server.Connect()}
}

type process struct {
	*View
	t    *testing.T
	deps Deps
	stop func()
}

// deps are those of a new process.
func (f *fleet) deps() Deps {
	return Deps{
		ID: rand.Text(), Bus: f.server.Connect(), Config: config.NewLive(f.cfg), Metrics: prometheus.NewRegistry(),
		Log: slog.New(slog.NewTextHandler(f.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
}

func (f *fleet) view() *process {
	f.t.Helper()
	v := NewView(f.deps())
	f.must(v.Prepare(f.t.Context()))
	return &process{View: v, t: f.t, deps: v.deps, stop: bustest.Run(f.t, v.Run)}
}

// idleConsumer is prepared and not yet running.
func (f *fleet) idleConsumer(deps Deps) *Consumer {
	f.t.Helper()
	c := NewConsumer(deps)
	f.must(c.Prepare(f.t.Context()))
	return c
}

func (f *fleet) consumer() *process {
	f.t.Helper()
	c := f.idleConsumer(f.deps())
	return &process{t: f.t, deps: c.deps, stop: bustest.Run(f.t, c.Run)}
}

// crash leaves no last snapshot and does not release the lease.
func (p *process) crash() {
	p.deps.Bus.Conn.Close()
	p.stop()
}

func (p *process) metric(name string, labels ...string) (sum float64) {
	families, err := p.deps.Metrics.(*prometheus.Registry).Gather()
	if err != nil {
		p.t.Fatal(err)
	}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			var values []string
			for _, label := range m.GetLabel() {
				values = append(values, label.GetValue())
			}
			if family.GetName() == name && slices.Equal(values, labels) {
				sum += m.GetGauge().GetValue() + m.GetCounter().GetValue()
			}
		}
	}
	return sum
}

func (p *process) awaitActive() {
	p.t.Helper()
	bustest.Eventually(p.t, "the consumer to take the lease", func() bool { return p.metric("fuseline_health_consumer_active") == 1 })
}

// calls reports n calls made under one permit.
func (p *process) calls(country string, n int, c Attempt) {
	p.t.Helper()
	if c.Permit = p.Check("vonage", country); !c.Permit.Allowed {
		p.t.Fatalf("a call to %s is refused: %+v", country, c.Permit)
	}
	for range n {
		p.Report(3, c)
	}
}

var (
	good   = Attempt{Result: Good, Latency: 40 * time.Millisecond}
	failed = Attempt{Result: Failed, Latency: 40 * time.Millisecond, Detail: "HTTP 503"}
)

func (p *process) await(country string, state health.State, generation uint64) {
	p.t.Helper()
	bustest.Eventually(p.t, fmt.Sprintf("%s to be %s in generation %d", country, state, generation), func() bool {
		p.mu.RLock()
		defer p.mu.RUnlock()
		l := p.keys[health.Key{Provider: "vonage", Country: country}]
		return l != nil && l.last.To == state && l.last.Generation == generation
	})
}

func (p *process) claim(country string, timeout time.Duration) (permit Permit) {
	p.t.Helper()
	bustest.Eventually(p.t, "a probe lease for "+country, func() bool {
		permit = p.ClaimProbe(p.t.Context(), p.Check("vonage", country), timeout)
		return permit.Allowed
	})
	return permit
}

func (p *process) probe(country string, c Attempt) {
	p.t.Helper()
	c.Permit = p.claim(country, time.Hour)
	p.Report(1, c)
}

// settle returns once the consumer has dealt with everything that p reported.
func (p *process) settle() {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), bustest.Patience)
	defer cancel()
	claim := health.Claim{Key: health.Key{Provider: "nobody", Country: "ZZ"}}
	if _, err := p.ask(ctx, Entry{Claim: &claim}, p.post); err != nil {
		p.t.Fatal(err)
	}
}

func storedRecords[T any](f *fleet, recordType string) (all []T) {
	f.t.Helper()
	ctx, stop := context.WithCancel(f.t.Context())
	defer stop()
	err := f.bus.Follow(ctx, bus.Following{Stream: bus.StreamRecords, CaughtUp: stop, Handle: func(msg bus.Message) error {
		var record bus.Record
		if err := bus.RecordFormat.Decode(msg.Header, msg.Data, &record); err != nil || record.Type != recordType {
			return err
		}
		var fields T
		err := json.Unmarshal(record.Fields, &fields)
		all = append(all, fields)
		return err
	}})
	if err != nil {
		f.t.Fatal(err)
	}
	return all
}

// readEntries hands over what the outcome stream holds on a subject.
func (f *fleet) readEntries(subject string, handle func(bus.Message) error) {
	f.t.Helper()
	ctx, stop := context.WithCancel(f.t.Context())
	defer stop()
	f.must(f.bus.Follow(ctx, bus.Following{Stream: bus.StreamOutcomes, Subjects: []string{subject}, CaughtUp: stop, Handle: handle}))
}

// wantHistory checks every transition stored for a country, repeats included.
func (f *fleet) wantHistory(country, want string) {
	f.t.Helper()
	var got []string
	for _, r := range storedRecords[records.Transition](f, records.TypeTransition) {
		if r.Country == country {
			got = append(got, fmt.Sprintf("%d:%s", r.Generation, r.Cause))
		}
	}
	if strings.Join(got, " ") != want {
		f.t.Errorf("the transitions of %s are %q, want %q", country, got, want)
	}
}

func (f *fleet) recreate(streams ...string) {
	f.t.Helper()
	for _, stream := range streams {
		f.must(f.bus.JS.DeleteStream(f.t.Context(), stream))
	}
	f.must(f.bus.Setup(f.t.Context(), bus.Limits{Replicas: 1}))
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func untilCancelled(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := run(ctx); ctx.Err() == nil {
			return err
		}
		return nil
	}
}
