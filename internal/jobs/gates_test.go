package jobs

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func TestAWaitingJobCostsNothingUntilItsGateOpens(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	// The job is older than its runner, as after a restart.
	must(t, newProcess(t, server.Connect()).Create(t.Context(), Job{Kind: kind, Key: "k", Due: inAWeek(), WaitsFor: []string{"hlr/DE", "vonage/DE"}}))

	var asked atomic.Int64
	var open atomic.Bool
	gate := func(name string) Gate {
		if asked.Add(1); name == "vonage/DE" && open.Load() {
			return GateOpen
		}
		return GateShut
	}
	due := make(chan time.Time, 1)
	p := newProcess(t, server.Connect()).runWith(t, Options{Gate: gate}, func(_ context.Context, j *Job) (bool, error) {
		due <- j.Due
		return true, nil
	})
	bustest.Eventually(t, "a look at the gates", func() bool { return asked.Load() > 0 })
	sent := p.bus.Conn.Stats().OutMsgs
	bustest.Eventually(t, "more looks", func() bool { return asked.Load() > 6 })
	if now := p.bus.Conn.Stats().OutMsgs; now != sent || len(due) > 0 {
		t.Fatalf("behind shut gates: %d messages and %d runs", now-sent, len(due))
	}
	open.Store(true)
	if !receive(t, due).After(time.Now()) {
		t.Error("the job cannot tell that it is early")
	}
}

func TestOwnerAndGatesAreKeptUntilChanged(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), newProcess(t, bustest.NewServer(t).Connect())
	want := func(after, owner string, waitsFor ...string) {
		msg, err := p.last(ctx, kind, addressOf("", "k").subject(kind))
		if err != nil || msg.Header.Get(ownerHeader) != bus.Hash(owner) || !slices.Equal(msg.Header.Values(waitsForHeader), waitsFor) {
			t.Errorf("after %s: stored %v, %v; want %s and %v", after, msg, err, owner, waitsFor)
		}
	}
	must(t, p.Create(ctx, Job{Kind: kind, Key: "k", Owner: "acme", WaitsFor: []string{"a", "b"}}))
	must(t, p.Modify(ctx, kind, "", "k", func(*Job) error { return nil }))
	want("an update of neither", "acme", "a", "b")
	must(t, p.Modify(ctx, kind, "", "k", func(j *Job) error { j.Owner, j.WaitsFor = "globex", []string{"c"}; return nil }))
	want("an update of both", "globex", "c")

	p.run(t, 1, func(_ context.Context, j *Job) (bool, error) {
		switch j.Attempts {
		case 1:
			want("a claim", "globex", "c")
			j.Owner, j.WaitsFor = "initech", []string{"d"}
			return false, nil
		case 2:
			want("a run", "initech", "d")
			return false, errors.New("the effect failed")
		}
		want("an error", "initech")
		return true, nil
	})
	p.awaitEmpty(t)
}

func TestStartedFreesASeatOnce(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	running, finish := make(chan *Job, 5), make(chan struct{})
	p := newProcess(t, server.Connect()).runWith(t, Options{Seats: 1, SeatUntilStarted: true}, func(ctx context.Context, j *Job) (bool, error) {
		running <- j
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return true, nil
	})
	for i := range cap(running) {
		must(t, p.Create(t.Context(), Job{Kind: kind, Key: strconv.Itoa(i)}))
	}
	bustest.Eventually(t, "the index", func() bool { return p.runner.Backlog(kind, "") == cap(running) })
	wantWaiting := func(when string, want int) {
		t.Helper()
		waiting := 0
		p.runner.eachQueue(kind, "", func(_ *index, q *queue) {
			for _, e := range q.entries {
				if !e.running() {
					waiting++
				}
			}
		})
		if waiting != want {
			t.Fatalf("%s: %d jobs wait, want %d", when, waiting, want)
		}
	}
	first := receive(t, running)
	wantWaiting("before Started", 4)
	first.Started()
	first.Started()
	wantWaiting("after Started", 3)

	finish <- struct{}{}
	bustest.Eventually(t, "the first job to end", func() bool { return p.runner.Backlog(kind, "") == 4 })
	first.Started()
	wantWaiting("after its end", 3)
	close(finish)
	p.awaitEmpty(t)
}

// BenchmarkDrain runs jobs that do nothing, all woken at once, so it shows what
// the read, the claim and the last write cost.
func BenchmarkDrain(b *testing.B) {
	var open atomic.Bool
	gate := func(string) Gate {
		if open.Load() {
			return GateOpen
		}
		return GateShut
	}
	p := newProcess(b, bustest.NewServer(b).Connect()).runWith(b, Options{Seats: 64, Gate: gate}, func(context.Context, *Job) (bool, error) { return true, nil })
	for i := range b.N {
		must(b, p.Create(b.Context(), Job{Kind: kind, Key: strconv.Itoa(i), Due: inAWeek(), WaitsFor: []string{"x"}, State: make([]byte, 2000)}))
	}
	bustest.Eventually(b, "the index", func() bool { return p.runner.Backlog(kind, "") == b.N })
	b.ResetTimer()
	open.Store(true)
	bustest.Eventually(b, "the drain", func() bool { return p.runner.Backlog(kind, "") == 0 })
}
