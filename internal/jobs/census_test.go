package jobs

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

// pastTombstones is long enough for a tombstone, and then an empty census, to expire.
const pastTombstones = 2*bus.TombstoneTTL + censusEvery

// image copies a running server's files, and returns what starts it again from them, as after a crash.
func image(t *testing.T, s *bustest.Server) (crash func()) {
	t.Helper()
	synctest.Wait()
	kept := t.TempDir()
	must(t, os.CopyFS(kept, os.DirFS(s.Dir())))
	return func() {
		s.Stop()
		must(t, os.RemoveAll(s.Dir()))
		must(t, os.CopyFS(s.Dir(), os.DirFS(kept)))
		s.Start()
	}
}

func counting(runs *atomic.Int64) Handler {
	return func(context.Context, *Job) (bool, error) { runs.Add(1); return true, nil }
}

func (p *process) wantKeys(t *testing.T, want ...string) {
	t.Helper()
	var keys []string
	for j, err := range p.List(t.Context(), kind, "") {
		must(t, err)
		keys = append(keys, j.Key)
	}
	if slices.Sort(keys); !slices.Equal(keys, want) {
		t.Fatalf("the jobs are %v, want %v", keys, want)
	}
}

func (p *process) wantMessages(t *testing.T, want uint64) {
	t.Helper()
	info, err := p.info(t.Context(), kind)
	if must(t, err); info.State.Msgs != want {
		t.Fatalf("the stream has %d messages, want %d", info.State.Msgs, want)
	}
}

func TestAFinishedJobThatACrashBringsBackIsNotSeenAndNotRun(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		ctx, server := t.Context(), bustest.NewServer(t)
		var runs atomic.Int64
		p := newProcess(t, server.Connect()).run(t, 4, counting(&runs))
		must(t, p.Create(ctx, Job{Kind: kind, Key: "waits", Due: inAWeek()}))
		const finished = 20
		for i := range finished {
			must(t, p.Create(ctx, Job{Kind: kind, Key: fmt.Sprint(i), Due: time.Now().Add(time.Duration(i) * 200 * time.Millisecond)}))
		}
		time.Sleep(time.Minute)
		p.stop()

		image(t, server)()
		reader := newProcess(t, server.Connect())
		reader.wantMessages(t, finished+2) // if this fails, the server has no ghosts any more, and needs no census
		reader.wantKeys(t, "waits")
		_, err := reader.Get(ctx, kind, "", "0")
		wantErr(t, "reading a ghost", err, ErrNotFound)
		must(t, reader.Create(ctx, Job{Kind: kind, Key: "0", Due: inAWeek()}))

		// The first runner starts among the ghosts, and then lives through a second crash.
		p = newProcess(t, server.Connect()).run(t, 4, counting(&runs))
		for range 2 {
			time.Sleep(time.Minute)
			p.wantKeys(t, "0", "waits")
			p.wantMessages(t, 3)
			if backlog := p.runner.Backlog(kind, ""); runs.Load() != finished || backlog != 2 {
				t.Fatalf("%d jobs had %d runs, and %d are left", finished, runs.Load(), backlog)
			}
			image(t, server)()
		}
	})
}

func TestAStreamEmptiesWithItsLastJobUnlessAnotherComesFirst(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		ctx, server := t.Context(), bustest.NewServer(t)
		p := newProcess(t, server.Connect()).run(t, 1, counting(new(atomic.Int64)))
		must(t, p.Create(ctx, Job{Kind: kind, Key: "first"}))
		time.Sleep(pastTombstones)
		p.wantMessages(t, 0)

		must(t, p.Create(ctx, Job{Kind: kind, Key: "second"}))
		time.Sleep(2 * time.Second)
		must(t, p.Create(ctx, Job{Kind: kind, Key: "waits", Due: inAWeek()}))
		time.Sleep(pastTombstones)
		p.stop()
		image(t, server)()
		newProcess(t, server.Connect()).wantKeys(t, "waits")
	})
}

func TestACensusKeepsTheJobsThatItsRunnerHasMissed(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		ctx, server := t.Context(), bustest.NewServer(t)
		p := newProcess(t, server.Connect())
		must(t, p.Create(ctx, Job{Kind: kind, Queue: "missed", Key: "waits", Due: inAWeek()}))
		p.run(t, 1, counting(new(atomic.Int64)))
		x := p.runner.workers[kind].index
		x.mu.Lock()
		delete(x.queues, bus.Hash("missed")) // as if it had read a damaged replica
		x.mu.Unlock()
		for range 2 { // the second census goes on from the first
			must(t, p.Create(ctx, Job{Kind: kind, Key: "ends"}))
			time.Sleep(pastTombstones)
			p.wantKeys(t, "waits")
			p.wantMessages(t, 2)
		}
	})
}

// staleReads are what a leader that wakes from a pause answers, until it learns that it was replaced.
func staleReads() map[string]position {
	return map[string]position{"not found": {gone: true}, "an older revision": {revision: 1, due: inAWeek().UnixMilli()}}
}

// readStale has the runner look at a job, and get that answer.
func (p *process) readStale(key string, stale position) {
	x, a := p.runner.workers[kind].index, addressOf("", key)
	x.mu.Lock()
	q := x.queues[a.queue]
	e := q.entries[a.key]
	q.waiting.take(e, time.Now().UnixMilli())
	x.occupySeat(q)
	x.mu.Unlock()
	x.release(&seat{address: a, seen: e.position}, runResult{stale, true})
}

func TestAJobRunsAfterAStaleReadOfIt(t *testing.T) {
	for name, stale := range staleReads() {
		t.Run(name, func(t *testing.T) {
			bustest.Simulate(t, func(t *testing.T) {
				var runs atomic.Int64
				p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 1, counting(&runs))
				must(t, p.Create(t.Context(), Job{Kind: kind, Key: "soon", Due: inAWeek()}))
				must(t, p.Modify(t.Context(), kind, "", "soon", func(j *Job) error { j.Due = time.Now().Add(time.Second); return nil }))
				synctest.Wait()
				p.readStale("soon", stale)
				time.Sleep(bus.LongestElection + time.Second)
				if runs.Load() != 1 {
					t.Errorf("the job ran %d times", runs.Load())
				}
			})
		})
	}
}

func TestACensusKeepsAJobThatAStaleReadDidNotFind(t *testing.T) {
	for name, stale := range staleReads() {
		t.Run(name, func(t *testing.T) {
			bustest.Simulate(t, func(t *testing.T) {
				ctx := t.Context()
				p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 1, counting(new(atomic.Int64)))
				must(t, p.Create(ctx, Job{Kind: kind, Key: "waits", Due: inAWeek()}))
				must(t, p.Modify(ctx, kind, "", "waits", func(*Job) error { return nil }))
				must(t, p.Create(ctx, Job{Kind: kind, Key: "other", Due: inAWeek()})) // a census of none would expire
				synctest.Wait()

				p.readStale("waits", stale)
				p.readStale("waits", stale) // the second is believed

				must(t, p.Create(ctx, Job{Kind: kind, Key: "ends"}))
				time.Sleep(pastTombstones)
				p.wantKeys(t, "other", "waits")
			})
		})
	}
}

func TestACensusHidesNoJobOfAStreamThatIsRolledBack(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		ctx, server := t.Context(), bustest.NewServer(t)
		p := newProcess(t, server.Connect()).run(t, 1, counting(new(atomic.Int64)))
		must(t, p.Create(ctx, Job{Kind: kind, Key: "a", Due: inAWeek()}))
		rollBack := image(t, server)
		must(t, p.Modify(ctx, kind, "", "a", func(*Job) error { return nil }))
		must(t, p.Create(ctx, Job{Kind: kind, Key: "ends"}))
		time.Sleep(pastTombstones)

		// New jobs make up the stream's length before the runner is back, so it reads on past them.
		rollBack()
		writer, keys := newProcess(t, server.Connect()), []string{"a", "b", "c", "d", "e", "f", "g", "h"}
		for _, key := range keys[1:] {
			must(t, writer.Create(ctx, Job{Kind: kind, Key: key, Due: inAWeek()}))
		}
		must(t, writer.Create(ctx, Job{Kind: kind, Key: "ends"}))
		time.Sleep(time.Minute)
		writer.wantKeys(t, keys...)
		writer.wantMessages(t, uint64(len(keys))+1)
	})
}

func TestACensusIsTakenOfAStreamThatWasReplacedDuringARun(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		ctx, server := t.Context(), bustest.NewServer(t)
		p := newProcess(t, server.Connect()).run(t, 4, func(ctx context.Context, j *Job) (bool, error) {
			if j.Key == "runs" {
				<-ctx.Done()
			}
			return true, nil
		})
		must(t, p.Create(ctx, Job{Kind: kind, Key: "runs"}))
		time.Sleep(time.Minute) // its renewals take it past every revision that the next stream has

		must(t, p.bus.JS.DeleteStream(ctx, streamName(kind)))
		must(t, p.bus.SetUpAgain(ctx))
		p.bus.NoteLoss(streamName(kind), time.Now())
		must(t, p.Create(ctx, Job{Kind: kind, Key: "waits", Due: inAWeek()}))
		must(t, p.Create(ctx, Job{Kind: kind, Key: "ends"}))
		time.Sleep(time.Minute)
		p.stop()
		image(t, server)()
		newProcess(t, server.Connect()).wantKeys(t, "waits")
	})
}

// staleSeeks has the next few reads by sequence answered by a replaced leader, which lacks the stream's end.
type staleSeeks struct {
	jetstream.JetStream
	left atomic.Int64
}

func (js *staleSeeks) CreateStream(ctx context.Context, c jetstream.StreamConfig) (jetstream.Stream, error) {
	stream, err := js.JetStream.CreateStream(ctx, c)
	return staleStream{stream, &js.left}, err
}

type staleStream struct {
	jetstream.Stream
	left *atomic.Int64
}

func (s staleStream) GetMsg(ctx context.Context, seq uint64, opts ...jetstream.GetMsgOpt) (*jetstream.RawStreamMsg, error) {
	if s.left.Add(-1) >= 0 {
		return nil, jetstream.ErrMsgNotFound
	}
	return s.Stream.GetMsg(ctx, seq, opts...)
}

func TestACensusKeepsAJobThatItsOwnStaleReadDidNotFind(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		ctx, b := t.Context(), bustest.NewServer(t).Connect()
		js := &staleSeeks{JetStream: b.JS}
		b.JS = js
		p := newProcess(t, b)
		must(t, p.Create(ctx, Job{Kind: kind, Key: "other", Due: inAWeek()}))
		must(t, p.Create(ctx, Job{Kind: kind, Queue: "missed", Key: "waits", Due: inAWeek()}))
		p.run(t, 1, counting(new(atomic.Int64)))
		synctest.Wait()
		x := p.runner.workers[kind].index
		x.mu.Lock()
		delete(x.queues, bus.Hash("missed")) // as after a stale read, or before it has caught up
		x.mu.Unlock()

		js.left.Store(3)
		must(t, p.Create(ctx, Job{Kind: kind, Key: "ends"}))
		time.Sleep(time.Minute)
		js.left.Store(0)
		p.wantKeys(t, "other", "waits")
		p.wantMessages(t, 3) // and a census was taken after all
	})
}
