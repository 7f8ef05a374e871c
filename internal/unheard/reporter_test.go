package unheard

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/records"
)

func newDeps(t *testing.T, server *bustest.Server) Deps {
	t.Helper()
	d := Deps{
		Bus: server.Connect(), Config: config.NewLive(&config.Config{}), Metrics: prometheus.NewRegistry(),
		Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	d.Jobs = jobs.NewStore(d.Bus)
	d.Runner = jobs.NewRunner(d.Jobs, rand.Text(), d.Log, d.Metrics)
	return d
}

// fuser makes one process's reporter. Neither it nor its runner is running.
func fuser(t *testing.T, server *bustest.Server) *Reporter {
	t.Helper()
	return NewReporter(newDeps(t, server))
}

// at stops a reporter's clock, some time after start.
func at(r *Reporter, offset time.Duration) *Reporter {
	r.tallies.now = func() time.Time { return start.Add(offset) }
	return r
}

// handleAll does once what a runner would, for every tally.
func handleAll(t *testing.T, r *Reporter) {
	t.Helper()
	for j, err := range r.tallies.store.List(t.Context(), jobKind, "") {
		must(t, err)
		done, err := r.tallies.handle(t.Context(), &j)
		must(t, err)
		if done {
			must(t, r.tallies.bus.Stream("JOBS_TALLY").DeleteMsg(t.Context(), j.Revision))
		}
	}
}

// recorded reads the records of a type, keeping one of each id as the auditor does.
func recorded[T any](t *testing.T, r *Reporter, recordType string) (all []T) {
	t.Helper()
	seen := map[string]bool{}
	for seq := uint64(1); ; seq++ {
		msg, err := r.tallies.bus.Stream(bus.StreamRecords).GetMsg(t.Context(), seq)
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return all
		}
		must(t, err)
		var record bus.Record
		must(t, json.Unmarshal(msg.Data, &record))
		if record.Type == recordType && !seen[record.ID] {
			var fields T
			must(t, json.Unmarshal(record.Fields, &fields))
			all, seen[record.ID] = append(all, fields), true
		}
	}
}

func miss(r *Reporter, n int) {
	for range n {
		r.SwapCheck("DE", false, true)
	}
}

func TestAFleetTellsOfOneOutageThroughARestart(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		server, notices := bustest.NewServer(t), make(chan alerts.Notice, 16)
		run := func() (*Reporter, func()) {
			r := fuser(t, server)
			m := alerts.NewManager(alerts.Deps{
				Bus: r.tallies.bus, Config: r.config, Jobs: r.tallies.store, Runner: r.runner, Log: r.log,
				MayLack: func(*config.Config) bool { return false },
				Notify: func(_ context.Context, n alerts.Notice, _ *alerts.Audience, _ string) error {
					notices <- n
					return nil
				},
			})
			stops := []func(){bustest.Run(t, m.Run), bustest.Run(t, r.runner.Run), bustest.Run(t, r.Run)}
			return r, func() {
				for _, stop := range stops {
					stop()
				}
			}
		}
		next := func() alerts.Notice {
			bustest.Eventually(t, "a notice", func() bool { return len(notices) > 0 })
			return <-notices
		}
		a, stopA := run()
		b, stopB := run()
		miss(a, 500)
		miss(b, 400)
		fired := next()
		if fired.Status != alerts.StatusFiring || fired.Severity != records.SeverityCritical || !strings.HasSuffix(fired.Summary, "; 900 verifications allowed meanwhile") {
			t.Fatalf("first notice: %+v", fired)
		}

		miss(a, 10) // only in memory when it stops
		stopA()
		stopB()
		c, _ := run()
		bustest.Eventually(t, "the stored jobs", func() bool { return c.runner.Loaded(jobKind) })
		time.Sleep(time.Millisecond) // a restart can take no simulated time, and only a check after the last miss ends an outage
		c.SwapCheck("DE", true, true)
		resolved := next()
		if resolved.Status != alerts.StatusResolved || resolved.Incident != fired.Incident || !strings.HasSuffix(resolved.Summary, "; 910 verifications allowed meanwhile") {
			t.Errorf("second notice: %+v", resolved)
		}
		if got := recorded[records.SwapOutage](t, c, records.TypeSwapOutage); len(got) != 1 || got[0].Country != "DE" || got[0].Allowed != 910 {
			t.Errorf("audited %+v", got)
		}
		bustest.Eventually(t, "the tally to go", func() bool { return c.runner.Backlog(jobKind, "") == 0 })
	})
}

func TestOneFusersChecksAnswerAnothersStray(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	a, b := at(fuser(t, server), 0), at(fuser(t, server), 100*time.Millisecond)
	miss(a, 1)
	b.SwapCheck("DE", true, true)
	for _, r := range []*Reporter{b, a, b} { // b's first flush finds no miss to answer
		must(t, r.flush(t.Context()))
	}
	handleAll(t, at(a, time.Minute))
	if got := recorded[records.Condition](t, a, records.TypeCondition); len(got) > 0 {
		t.Errorf("raised %+v", got)
	}
}

func TestHealthyTrafficCostsNothing(t *testing.T) {
	r := fuser(t, bustest.NewServer(t))
	if allocs := testing.AllocsPerRun(100, func() { r.SwapCheck("DE", true, true) }); allocs > 0 {
		t.Errorf("SwapCheck allocates %v times", allocs)
	}
	must(t, r.flush(t.Context()))
	if n, err := r.tallies.store.Count(t.Context(), jobKind, ""); n != 0 || err != nil {
		t.Errorf("%d tallies are stored (%v)", n, err)
	}
}

func TestEndedIsAuditedOnceAMinuteAndOutlivesItsFusers(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	want := map[string]int64{}
	for minute := range 2 {
		fleet := []*Reporter{at(fuser(t, server), time.Duration(minute)*time.Minute), at(fuser(t, server), time.Duration(minute)*time.Minute)}
		stops := []func(){bustest.Run(t, fleet[0].Run), bustest.Run(t, fleet[1].Run)}
		var calls sync.WaitGroup
		for i := range 3000 {
			tenant, country := fmt.Sprint("tenant", i%3), []string{"DE", "DE", "DE", "DE", "FR"}[i%5]
			for _, provider := range []string{"twilio", "vonage"} {
				want[fmt.Sprint(minute, tenant, provider, country)]++
			}
			calls.Go(func() {
				if err := fleet[i%2].Ended(t.Context(), tenant, country, []string{"twilio", "vonage"}); err != nil {
					t.Error(err)
				}
			})
		}
		calls.Wait()
		if got := testutil.ToFloat64(fleet[0].total.WithLabelValues("vonage")); got != 1500 {
			t.Errorf("the metric is %v; want 1500", got)
		}
		stops[0]()
		stops[1]()
		if fleet[0].Ended(t.Context(), "acme", "DE", []string{"vonage"}) == nil {
			t.Error("a stopped reporter took a count")
		}
	}
	server.Stop()
	server.Start()
	r := fuser(t, server)
	for _, offset := range []time.Duration{90 * time.Second, time.Hour, time.Hour} {
		handleAll(t, at(r, offset))
	}

	stored, got := recorded[records.Unheard](t, r, records.TypeUnheard), map[string]int64{}
	for _, u := range stored {
		got[fmt.Sprint(int(u.Minute.Sub(start).Minutes()), u.Tenant, u.Provider, u.Country)] = u.Count
	}
	if len(stored) != len(want) || !maps.Equal(got, want) {
		t.Errorf("%d records: %v\nwant %v", len(stored), got, want)
	}
	last := map[string]records.Condition{}
	for _, c := range recorded[records.Condition](t, r, records.TypeCondition) {
		last[c.Key] = c
	}
	if c := last["unheard/vonage"]; len(last) != 2 || c.Firing || c.Summary != "6000 verifications ended with vonage unheard since 12:01 UTC: DE 4800, FR 1200" {
		t.Errorf("the alerts ended as %+v", last)
	}
	if n, err := r.tallies.store.Count(t.Context(), jobKind, ""); n != 0 || err != nil {
		t.Errorf("%d tallies are left (%v)", n, err)
	}
}

func TestEndedWaitsForNATS(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	r := at(fuser(t, server), 0)
	bustest.Run(t, r.Run)
	server.Stop()
	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if r.Ended(brief, "acme", "DE", []string{"vonage"}) == nil {
		t.Fatal("a count was confirmed while NATS was down")
	}
	server.Start()
	must(t, r.Ended(t.Context(), "acme", "FR", []string{"vonage"}))
	other := at(fuser(t, server), time.Hour)
	handleAll(t, other)
	if got := recorded[records.Unheard](t, other, records.TypeUnheard); len(got) == 0 || got[len(got)-1].Country != "FR" || got[len(got)-1].Count != 1 {
		t.Errorf("audited %+v", got)
	}
}

func TestARetriedWriteAndARepeatedReportCountOnce(t *testing.T) {
	t.Parallel()
	r := at(fuser(t, bustest.NewServer(t)), 0)
	for range 2 {
		must(t, r.tallies.add(t.Context(), addition{id: "one", queue: queueMinutes, key: "acme", due: minuteCloses(start), apply: func(t *tally) bool {
			ensure(&t.Minute).add("acme", start, endedCounts{"vonage": {"DE": 7}})
			return true
		}}))
	}
	// A fuser sends the report, and dies before it can mark it as sent.
	unsent, err := at(r, time.Hour).tallies.advance(t.Context(), queueMinutes, "acme", nil)
	must(t, err)
	must(t, r.tallies.send(t.Context(), unsent))
	handleAll(t, r)
	if got := recorded[records.Unheard](t, r, records.TypeUnheard); len(got) != 1 || got[0].Count != 7 {
		t.Errorf("audited %+v", got)
	}
}

func TestABusyTallyOutlivesTheFuserThatHeldIt(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		server, held := bustest.NewServer(t), make(chan struct{}, 1)
		doomed := newDeps(t, server)
		doomed.Runner.Handle(jobKind, jobs.Options{}, func(ctx context.Context, _ *jobs.Job) (bool, error) {
			held <- struct{}{}
			<-ctx.Done()
			return false, ctx.Err()
		})
		bustest.Run(t, doomed.Runner.Run)
		r := fuser(t, server)
		missUntil := func(what string, done func() bool) {
			bustest.Eventually(t, what, func() bool {
				miss(r, 1)
				must(t, r.flush(t.Context()))
				return done()
			})
		}
		missUntil("the tally to be claimed", func() bool { return len(held) > 0 })
		doomed.Bus.Conn.Close()

		bustest.Run(t, r.runner.Run)
		missUntil("the alert", func() bool {
			raised := recorded[records.Condition](t, r, records.TypeCondition)
			return len(raised) > 0 && raised[0].Firing
		})
	})
}
