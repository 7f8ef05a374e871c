package alerts

import (
	"context"
	"crypto/rand"
	"log/slog"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/jobs"
)

func newRunner(t *testing.T, store *jobs.Store) *jobs.Runner {
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	return jobs.NewRunner(store, rand.Text(), log, prometheus.NewRegistry())
}

func withUnsent(t *testing.T, id string) *jobs.Job {
	t.Helper()
	j := &jobs.Job{Kind: kindIncident, Key: "slo"}
	must(t, (&incident{Key: j.Key, Unsent: &Notice{ID: id}}).into(j))
	return j
}

func stored(t *testing.T, store *jobs.Store) *incident {
	t.Helper()
	j, err := store.Get(t.Context(), kindIncident, "", "slo")
	must(t, err)
	in, err := jobs.StateOf[incident](&j)
	must(t, err)
	return &in
}

func TestAFuserThatWasCutOffLeavesTheNextNoticeUnsent(t *testing.T) {
	store := jobs.NewStore(bustest.NewServer(t).Connect())
	m := &Manager{log: slog.New(slog.DiscardHandler), store: store, notify: func(context.Context, Notice, *Audience, string) error { return nil }}

	// Another fuser has sent the first notice and made the second.
	must(t, store.Create(t.Context(), *withUnsent(t, "second")))
	_, err := m.advance(t.Context(), withUnsent(t, "first"))
	must(t, err)
	if stored(t, store).Unsent == nil {
		t.Error("the second notice is marked as sent")
	}
}

func TestAStopDoesNotHaveANoticeSentAgain(t *testing.T) {
	store := jobs.NewStore(bustest.NewServer(t).Connect())
	must(t, store.Create(t.Context(), *withUnsent(t, "first")))

	ctx, stop := context.WithTimeout(t.Context(), bustest.Patience)
	defer stop()
	runner := newRunner(t, store)
	NewManager(Deps{
		Jobs: store, Runner: runner, Log: slog.New(slog.DiscardHandler),
		Notify: func(context.Context, Notice, *Audience, string) error { stop(); return nil },
	})
	must(t, runner.Run(ctx))
	if stored(t, store).Unsent != nil {
		t.Error("the notice was stored for every channel, and is still marked as unsent")
	}
}
