package jobs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

const kind = "test"

// process is one member of a fleet.
type process struct {
	*Store
	runner *Runner
	stop   func()
}

func newProcess(t testing.TB, b *bus.Bus) *process {
	t.Helper()
	store := NewStore(b)
	return &process{Store: store, runner: NewRunner(store, rand.Text(), slog.New(slog.DiscardHandler), prometheus.NewRegistry())}
}

func (p *process) run(t *testing.T, seats int, handle Handler) *process {
	t.Helper()
	return p.runWith(t, Options{Seats: seats}, handle)
}

func (p *process) runWith(t testing.TB, o Options, handle Handler) *process {
	t.Helper()
	p.runner.Handle(kind, o, handle)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- p.runner.Run(ctx) }()
	p.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(p.stop)
	bustest.Eventually(t, "the index", func() bool { return p.runner.Loaded(kind) })
	return p
}

// delete removes a job that was read, as another runner does that has finished it.
func (p *process) delete(ctx context.Context, j Job) error {
	_, err := p.put(ctx, tombstone(j), j.Revision)
	return err
}

func (p *process) awaitEmpty(t *testing.T) {
	t.Helper()
	bustest.Eventually(t, "every job to be done", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), bus.AttemptTimeout)
		defer cancel()
		n, err := p.Count(ctx, kind, "")
		return n == 0 && err == nil
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func receive[T any](t *testing.T, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(bustest.Patience):
		t.Fatal("gave up waiting for a handler")
		panic("unreachable")
	}
}

func inAWeek() time.Time { return time.Now().Add(7 * 24 * time.Hour) }

func TestStoreComparesAndSets(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), newProcess(t, bustest.NewServer(t).Connect())
	job := Job{Kind: kind, Queue: "a b.*", Key: "+447400123456 >", Due: inAWeek(), State: []byte("{\"a\":\n \"<&>\"}")}
	must(t, p.Create(ctx, job))
	wantErr(t, "a second create", p.Create(ctx, job), ErrExists)

	got, err := p.Get(ctx, kind, job.Queue, job.Key)
	must(t, err)
	if string(got.State) != string(job.State) || !got.Due.Equal(job.Due) || got.Key != job.Key {
		t.Fatalf("got %+v, want %+v", got, job)
	}
	must(t, p.Update(ctx, got))
	wantErr(t, "a stale update", p.Update(ctx, got), ErrChanged)
	wantErr(t, "a stale delete", p.delete(ctx, got), ErrChanged)

	got, err = p.Get(ctx, kind, job.Queue, job.Key)
	must(t, err)
	must(t, p.delete(ctx, got))
	_, err = p.Get(ctx, kind, job.Queue, job.Key)
	wantErr(t, "a read after delete", err, ErrNotFound)
	wantErr(t, "an update after delete", p.Update(ctx, got), ErrChanged)
	must(t, p.Create(ctx, job))

	if err := p.Create(ctx, Job{Kind: "a.b"}); err == nil {
		t.Fatal("a malformed kind was taken")
	}
}

func TestListAndCountSeeLiveJobsOnce(t *testing.T) {
	t.Parallel()
	ctx, p := t.Context(), newProcess(t, bustest.NewServer(t).Connect())
	for i := range 9 {
		must(t, p.Create(ctx, Job{Kind: kind, Queue: "q" + strconv.Itoa(i%3), Key: strconv.Itoa(i)}))
	}
	var keys string
	for j, err := range p.List(ctx, kind, "q1") {
		must(t, err)
		if keys += j.Key; j.Key == "4" {
			must(t, p.delete(ctx, j))
		} else {
			must(t, p.Update(ctx, j))
		}
	}
	if keys != "147" {
		t.Errorf("listed %s, want 147", keys)
	}
	for queue, want := range map[string]int{"": 8, "q1": 2, "none": 0} {
		if n, err := p.Count(ctx, kind, queue); n != want || err != nil {
			t.Errorf("Count(%q) = %d, %v; want %d", queue, n, err, want)
		}
	}
}

func TestAQueueWhoseJobIsBeingRewrittenIsNotEmpty(t *testing.T) {
	t.Parallel()
	p := newProcess(t, bustest.NewServer(t).Connect())
	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "k"}))
	bustest.Run(t, func(ctx context.Context) (err error) {
		for err == nil && ctx.Err() == nil {
			err = p.Modify(context.WithoutCancel(ctx), kind, "", "k", func(*Job) error { return nil })
		}
		return err
	})
	for range 200 {
		if n, err := p.Count(t.Context(), kind, ""); n != 1 || err != nil {
			t.Fatalf("counted %d jobs (%v), want 1", n, err)
		}
	}
}

func TestRivalsThatModifyOrCreateLoseNoChange(t *testing.T) {
	t.Parallel()
	p, blank := newProcess(t, bustest.NewServer(t).Connect()), Job{Kind: kind, Key: "k"}
	skip := func(j *Job) error { j.State = []byte("skipped"); return ErrSkipWrite }
	must(t, p.ModifyOrCreate(t.Context(), blank, skip))
	_, err := p.Get(t.Context(), kind, "", "k")
	wantErr(t, "after a skipped create", err, ErrNotFound)

	var rivals sync.WaitGroup
	for range 8 {
		rivals.Go(func() {
			if err := p.ModifyOrCreate(t.Context(), blank, func(j *Job) error { j.State = append(j.State, 'x'); return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	rivals.Wait()
	must(t, p.ModifyOrCreate(t.Context(), blank, skip))
	if j, err := p.Get(t.Context(), kind, "", "k"); string(j.State) != "xxxxxxxx" {
		t.Errorf("8 changes left %q (%v)", j.State, err)
	}
}

func TestAFullKindRefusesOnlyNewJobs(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		checkFullKind(t, newProcess(t, bustest.NewServer(t).Connect()))
	})
}

func TestAFullKindInAClusterRefusesOnlyNewJobs(t *testing.T) {
	t.Parallel()
	checkFullKind(t, newProcess(t, bustest.NewCluster(t).Connect()))
}

func checkFullKind(t *testing.T, p *process) {
	t.Helper()
	ctx := t.Context()
	p.limit = 2
	p.createFirst(t, Job{Kind: "full", Key: "1"})
	must(t, p.Create(ctx, Job{Kind: "full", Key: "2"}))
	wantErr(t, "one too many", p.Create(ctx, Job{Kind: "full", Key: "3"}), ErrFull)
	wantErr(t, "a repeat", p.Create(ctx, Job{Kind: "full", Key: "2"}), ErrExists)
	p.createFirst(t, Job{Kind: "other", Key: "1"})
	must(t, p.Modify(ctx, "full", "", "1", func(j *Job) error { j.State = []byte(`"longer"`); return nil }))
	j, err := p.Get(ctx, "full", "", "1")
	must(t, err)
	must(t, p.delete(ctx, j))
	bustest.Eventually(t, "room", func() bool { return p.Create(ctx, Job{Kind: "full", Key: "3"}) == nil })
}

func TestRivalRunnersRunEachStepOnce(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	const jobs, steps = 60, 3
	var runs, early atomic.Int64
	handle := func(_ context.Context, j *Job) (bool, error) {
		runs.Add(1)
		if j.Due.After(time.Now()) {
			early.Add(1)
		}
		j.State, j.Due = append(j.State, 'x'), time.Now().Add(10*time.Millisecond)
		return len(j.State) == steps, nil
	}
	var fleet []*process
	for range 3 {
		fleet = append(fleet, newProcess(t, server.Connect()).run(t, 4, handle))
	}
	for i := range jobs {
		must(t, fleet[i%3].Create(t.Context(), Job{Kind: kind, Queue: strconv.Itoa(i % 2), Key: strconv.Itoa(i)}))
	}
	fleet[0].awaitEmpty(t)
	if runs.Load() != jobs*steps || early.Load() != 0 {
		t.Errorf("%d runs, %d of them early; want %d and 0", runs.Load(), early.Load(), jobs*steps)
	}
	for _, p := range fleet {
		bustest.Eventually(t, "an empty index", func() bool { return p.runner.Backlog(kind, "") == 0 })
	}
}

func TestAJobRunWhereItIsCreatedTakesTwoWrites(t *testing.T) {
	t.Parallel()
	p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 1, func(context.Context, *Job) (bool, error) { return true, nil })
	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "k"}))
	p.awaitEmpty(t)
	stream, err := p.bus.JS.Stream(t.Context(), streamName(kind))
	must(t, err)
	if writes := stream.CachedInfo().State.LastSeq; writes != 2 {
		t.Errorf("%d writes, want 2", writes)
	}
}

func TestABlockedQueueHoldsOnlyItsOwnSeats(t *testing.T) {
	t.Parallel()
	var blocked atomic.Int64
	ran := make(chan string, 1)
	p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 2, func(ctx context.Context, j *Job) (bool, error) {
		if j.Queue == "free" {
			ran <- j.Key
			return true, nil
		}
		blocked.Add(1)
		<-ctx.Done()
		return false, ctx.Err()
	})
	for i := range 10 {
		must(t, p.Create(t.Context(), Job{Kind: kind, Queue: "blocked", Key: strconv.Itoa(i)}))
	}
	must(t, p.Create(t.Context(), Job{Kind: kind, Queue: "free", Key: "k"}))
	receive(t, ran)
	bustest.Eventually(t, "the backlog", func() bool { return p.runner.Backlog(kind, "blocked") == 10 })
	p.stop()
	if blocked.Load() != 2 {
		t.Errorf("%d ran in 2 seats", blocked.Load())
	}
	for j, err := range p.List(t.Context(), kind, "") {
		if err != nil || j.lease.holder != "" {
			t.Errorf("after shutdown, job %s is held by %q (%v)", j.Key, j.lease.holder, err)
		}
	}
}

func TestAnUpdateFromOutsideBeatsTheRunningHandler(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		server := bustest.NewServer(t)
		states, proceed := make(chan string), make(chan struct{})
		var running atomic.Int64
		handle := func(ctx context.Context, j *Job) (bool, error) {
			if running.Add(1) > 1 {
				t.Error("two handlers at once")
			}
			defer running.Add(-1)
			states <- string(j.State)
			if j.Attempts == 1 {
				<-proceed
				j.State = []byte("mine")
				if err := j.Save(ctx); !errors.Is(err, ErrChanged) {
					t.Errorf("Save after an update: %v", err)
				}
			}
			return true, nil
		}
		p := newProcess(t, server.Connect()).run(t, 1, handle)
		newProcess(t, server.Connect()).run(t, 1, handle)
		must(t, p.Create(t.Context(), Job{Kind: kind, Key: "k", State: []byte("first")}))
		receive(t, states)
		var updated uint64
		must(t, p.Modify(t.Context(), kind, "", "k", func(j *Job) error {
			j.State, j.Due, updated = []byte("second"), time.Now(), j.Revision+1
			return nil
		}))
		bustest.Eventually(t, "a renewal on top of the update", func() bool {
			j, err := p.Get(t.Context(), kind, "", "k")
			return err == nil && j.Revision > updated
		})
		close(proceed)
		if got := receive(t, states); got != "second" {
			t.Errorf("ran again on %q", got)
		}
		p.awaitEmpty(t)
	})
}

func TestAnErrorKeepsOnlyWhatWasSaved(t *testing.T) {
	t.Parallel()
	states := make(chan string, 1)
	p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 1, func(ctx context.Context, j *Job) (bool, error) {
		if j.Attempts > 1 {
			states <- string(j.State)
			return true, nil
		}
		j.State = []byte("saved")
		err := j.Save(ctx)
		copy(j.State, "wrong")
		return false, errors.Join(err, errors.New("the effect failed"))
	})
	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "k"}))
	if got := receive(t, states); got != "saved" {
		t.Errorf("ran again on %q", got)
	}
}

func TestALeaseLastsWhileItsRunnerLives(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		server := bustest.NewServer(t)
		started := make(chan int, 2)
		first := newProcess(t, server.Connect()).run(t, 1, func(ctx context.Context, j *Job) (bool, error) {
			started <- j.Attempts
			<-ctx.Done()
			return false, ctx.Err()
		})
		must(t, first.Create(t.Context(), Job{Kind: kind, Key: "k"}))
		receive(t, started)
		second := newProcess(t, server.Connect()).run(t, 1, func(_ context.Context, j *Job) (bool, error) {
			started <- j.Attempts
			return true, nil
		})
		bustest.Eventually(t, "renewals for longer than a lease", func() bool {
			j, err := second.Get(t.Context(), kind, "", "k")
			return err != nil || j.Revision > uint64(leaseTiming.Length/leaseTiming.RenewEvery)+1
		})
		if len(started) > 0 {
			t.Fatal("a live runner's job was taken over")
		}
		first.bus.Conn.Close()
		if attempts := receive(t, started); attempts != 2 {
			t.Errorf("taken over at attempt %d, want 2", attempts)
		}
	})
}

func TestDeletingAJobCancelsItsHandler(t *testing.T) {
	t.Parallel()
	events := make(chan string, 2)
	p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 1, func(ctx context.Context, _ *Job) (bool, error) {
		events <- "started"
		<-ctx.Done()
		events <- "cancelled"
		return false, nil
	})
	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "k"}))
	receive(t, events)
	bustest.Eventually(t, "the delete", func() bool {
		j, err := p.Get(t.Context(), kind, "", "k")
		return err == nil && p.delete(t.Context(), j) == nil
	})
	receive(t, events)
	p.stop()
	_, err := p.Get(t.Context(), kind, "", "k")
	wantErr(t, "after the handler's save", err, ErrNotFound)
}

func TestHurryAndPace(t *testing.T) {
	t.Parallel()
	ran := make(chan time.Time, 10)
	p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 4, func(_ context.Context, j *Job) (bool, error) {
		if j.Queue == "untouched" {
			t.Error("a job ran a week early")
		}
		ran <- time.Now()
		return true, nil
	})
	for i, queue := range []string{"hurried", "hurried", "paced", "paced", "paced", "untouched"} {
		must(t, p.Create(t.Context(), Job{Kind: kind, Queue: queue, Key: strconv.Itoa(i), Due: inAWeek()}))
	}
	bustest.Eventually(t, "the index", func() bool { return p.runner.Backlog(kind, "") == 6 })
	p.runner.Hurry(kind, "hurried")
	receive(t, ran)
	receive(t, ran)

	const gap = 50 * time.Millisecond
	earliest := time.Now().Add(2 * gap)
	p.runner.SetPace(kind, "paced", Pace{NotBefore: earliest, Every: gap})
	for range 3 {
		at := receive(t, ran)
		if at.Before(earliest) {
			t.Errorf("ran %v too soon", earliest.Sub(at))
		}
		earliest = at.Add(gap)
	}
}

func TestAHurryReachesAJobThatIsRunning(t *testing.T) {
	t.Parallel()
	started, proceed := make(chan int, 1), make(chan struct{})
	p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 1, func(_ context.Context, j *Job) (bool, error) {
		started <- j.Attempts
		<-proceed
		j.Due = inAWeek()
		return j.Attempts == 2, nil
	})
	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "k"}))
	receive(t, started)
	p.runner.Hurry(kind, "")
	close(proceed)
	receive(t, started)
	p.awaitEmpty(t)
}

func TestAJobOfANewerReleaseIsLeftAlone(t *testing.T) {
	t.Parallel()
	ran := make(chan string, 2)
	p := newProcess(t, bustest.NewServer(t).Connect()).run(t, 1, func(_ context.Context, j *Job) (bool, error) {
		ran <- j.Key
		return true, nil
	})
	newer, err := encode(bus.Format{Newest: 2}, Job{Kind: kind, Key: "newer", Format: 2, Due: time.Now().Add(-time.Hour)})
	must(t, err)
	_, err = p.put(t.Context(), newer, 0)
	must(t, err)
	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "ours", Due: time.Now().Add(50 * time.Millisecond)}))
	if key := receive(t, ran); key != "ours" {
		t.Errorf("ran %s", key)
	}
	_, err = p.Get(t.Context(), kind, "", "newer")
	wantErr(t, "reading it", err, bus.ErrNewerFormat)

	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "later", Due: inAWeek()}))
	var last Job
	newerOnes := 0
	for j, err := range p.List(t.Context(), kind, "") {
		if errors.Is(err, bus.ErrNewerFormat) {
			newerOnes++
			continue
		}
		must(t, err)
		last = j
	}
	if last.Key != "later" || newerOnes != 1 {
		t.Errorf("the list ended at %q, past %d newer jobs", last.Key, newerOnes)
	}
}

func TestAnOutageLosesNoJobAndRepeatsNoRun(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	ran, proceed := make(chan string, 10), make(chan struct{})
	p := newProcess(t, server.Connect()).run(t, 4, func(_ context.Context, j *Job) (bool, error) {
		ran <- j.Key
		<-proceed
		return true, nil
	})
	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "running"}))
	receive(t, ran)
	must(t, p.Create(t.Context(), Job{Kind: kind, Key: "waiting", Due: inAWeek()}))
	bustest.Eventually(t, "the index", func() bool { return p.runner.Backlog(kind, "") == 2 })

	server.Stop()
	if err := p.Create(t.Context(), Job{Kind: kind, Key: "refused"}); err == nil {
		t.Error("a job was created without NATS")
	}
	close(proceed)
	p.runner.Hurry(kind, "")
	server.Start()
	if key := receive(t, ran); key != "waiting" {
		t.Errorf("ran %s", key)
	}
	p.awaitEmpty(t)
	if len(ran) > 0 {
		t.Errorf("also ran %s", <-ran)
	}
}

func TestAReplicatedStoreOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	c := bustest.NewCluster(t)
	const jobs = 30
	var finished sync.Map
	handle := func(_ context.Context, j *Job) (bool, error) {
		if j.State == nil {
			j.State, j.Due = []byte("half way"), inAWeek()
			return false, nil
		}
		finished.Store(j.Key, true)
		return true, nil
	}
	fleet := []*process{newProcess(t, c.Connect()).run(t, 4, handle), newProcess(t, c.Connect()).run(t, 4, handle)}

	for i := range jobs {
		if i == jobs/2 {
			c.Leader(streamName(kind)).Stop()
		}
		bustest.Eventually(t, "a create", func() bool {
			err := fleet[i%2].Create(t.Context(), Job{Kind: kind, Key: fmt.Sprint(i)})
			return err == nil || errors.Is(err, ErrExists)
		})
	}
	bustest.Eventually(t, "every job to finish", func() bool {
		n := 0
		finished.Range(func(_, _ any) bool { n++; return true })
		for _, p := range fleet {
			p.runner.Hurry(kind, "")
		}
		return n == jobs
	})
	fleet[0].awaitEmpty(t)
}

func TestUpdatesFromOutsideRenewNoLease(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		server := bustest.NewServer(t)
		started := make(chan int, 2)
		handle := func(ctx context.Context, j *Job) (bool, error) {
			started <- j.Attempts
			<-ctx.Done()
			return false, ctx.Err()
		}
		first := newProcess(t, server.Connect()).run(t, 1, handle)
		must(t, first.Create(t.Context(), Job{Kind: kind, Key: "k"}))
		receive(t, started)
		second := newProcess(t, server.Connect()).run(t, 1, handle)
		updateUntil := func(what string, done func() bool) {
			t.Helper()
			bustest.Eventually(t, what, func() bool {
				must(t, second.Modify(t.Context(), kind, "", "k", func(*Job) error { return nil }))
				return done()
			})
		}

		began := time.Now()
		updateUntil("a lease and more to pass", func() bool { return time.Since(began) > leaseTiming.Length+leaseTiming.RenewEvery })
		if len(started) > 0 {
			t.Fatal("a live runner's job was taken over")
		}
		first.bus.Conn.Close()
		updateUntil("a dead runner's job to be taken over", func() bool { return len(started) > 0 })
	})
}
