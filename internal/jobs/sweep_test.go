package jobs

import (
	"bytes"
	"context"
	"strconv"
	"testing"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func marked(data []byte) bool { return bytes.Contains(data, []byte("marked")) }

func TestASweepJudgesEachMarkedJobAsItIsNow(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) { checkSweep(t, bustest.NewServer(t).Connect(), 1100) })
}

func TestASweepWorksInACluster(t *testing.T) {
	t.Parallel()
	checkSweep(t, bustest.NewCluster(t).Connect(), 40)
}

func checkSweep(t *testing.T, b *bus.Bus, others int) {
	ctx := t.Context()
	p := newProcess(t, b).run(t, 1, func(context.Context, *Job) (bool, error) { return true, nil })
	create := func(key, state string) {
		must(t, p.Create(ctx, Job{Kind: kind, Key: key, Due: inAWeek(), State: []byte(state)}))
	}
	p.createFirst(t, Job{Kind: kind, Key: "moving", Due: inAWeek(), State: []byte("marked")})
	for i := range others {
		create(strconv.Itoa(i), "other")
	}
	for _, key := range []string{"kept", "replaced", "last"} {
		create(key, "marked")
	}

	judged := map[string]int{}
	must(t, p.Sweep(ctx, kind, marked, func(j *Job) (Fate, error) {
		switch judged[j.Key]++; {
		case j.Key == "kept":
			return Keep, nil
		case j.Key == "replaced":
			j.State = []byte("stripped")
			return Replace, nil
		case j.Key == "moving" && judged[j.Key] == 1:
			must(t, p.Update(ctx, *j))
		}
		return Remove, nil
	}))
	released := b.Stream(streamName(kind)).CachedInfo().Config
	released.Subjects = []string{queueFilter(kind, "")}
	_, err := b.JS.UpdateStream(ctx, released)
	must(t, err)
	must(t, p.Roll(ctx, kind))

	if len(judged) != 4 || judged["moving"] != 2 {
		t.Errorf("the sweep judged %v", judged)
	}
	for key, want := range map[string]string{"moving": "", "last": "", "kept": "marked", "replaced": "stripped", "0": "other"} {
		if j, err := p.Get(ctx, kind, "", key); want == "" {
			wantErr(t, key, err, ErrNotFound)
		} else if string(j.State) != want {
			t.Errorf("%s has the state %q (%v), want %q", key, j.State, err, want)
		}
	}
	bustest.Eventually(t, "the runner to hear of the removals", func() bool { return p.runner.Backlog(kind, "") == others+2 })
}

// BenchmarkSweep gives the time for each stored job of 2 kB, when one is removed.
func BenchmarkSweep(b *testing.B) {
	p := newProcess(b, bustest.NewServer(b).Connect())
	must(b, p.Create(b.Context(), Job{Kind: kind, Key: "marked", Due: inAWeek()}))
	for i := range b.N {
		must(b, p.Create(b.Context(), Job{Kind: kind, Key: strconv.Itoa(i), Due: inAWeek(), State: make([]byte, 2000)}))
	}
	b.ResetTimer()
	must(b, p.Sweep(b.Context(), kind, marked, func(*Job) (Fate, error) { return Remove, nil }))
}
