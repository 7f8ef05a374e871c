package lanes

import (
	"testing"
	"time"
)

// throttleBurst starts a burst of calls, of which the provider takes only the first few.
func throttleBurst(b *Bulkhead, now time.Time, work Work, taken int) {
	calls := make([]Call, 150)
	for i := range calls {
		calls[i] = Call{Work: work, Tell: func(Fate) {}}
		b.Enter(now, &calls[i])
	}
	for i := len(calls) - 1; i >= 0; i-- {
		if i >= taken {
			b.Throttled(now, &calls[i])
		}
		b.Leave(now, &calls[i], i < taken)
	}
}

// followUpsInASecond counts those that start, of 200 that wait, beside so many live calls.
func followUpsInASecond(t *testing.T, b *Bulkhead, from time.Time, live int) (started int) {
	t.Helper()
	for range 200 {
		b.Enter(from, &Call{Work: FollowUp, Tell: func(Fate) { started++ }})
	}
	for ms := range 1000 {
		now := from.Add(time.Duration(ms) * time.Millisecond)
		if b.Step(now); live == 0 || ms%(1000/live) != 0 {
			continue
		}
		c := &Call{Tell: func(Fate) {}}
		if b.Enter(now, c); c.state != running {
			t.Fatal("a live call had to wait")
		}
		b.Leave(now, c, false)
	}
	return started
}

func TestBackgroundCallsGetWhatLiveCallsLeaveOfAQuota(t *testing.T) {
	const all = 200
	for name, c := range map[string]struct {
		burst       Work
		taken, live int
		after       time.Duration
		want        int
	}{
		"with no live calls":             {FollowUp, 100, 0, time.Second, 86}, // 100 less 1.5 × √100, and one at once
		"beside live calls":              {FollowUp, 100, 50, time.Second, 36},
		"beside more than the quota":     {Recheck, 100, 125, time.Second, 1},
		"once it has doubled":            {FollowUp, 100, 0, quotaStands + quotaDoublesEvery, 174},
		"once it is forgotten":           {FollowUp, 100, 0, quotaMemory, all},
		"after everything was throttled": {FollowUp, 0, 0, time.Second, all},
		"after live calls alone hit it":  {Live, 100, 0, time.Second, all},
	} {
		t.Run(name, func(t *testing.T) {
			b, now := NewBulkhead(1000, time.Minute), time.Unix(1e9, 0)
			throttleBurst(b, now, c.burst, c.taken)
			if got := followUpsInASecond(t, b, now.Add(c.after), c.live); got != c.want {
				t.Errorf("%d follow-ups started in a second, want %d", got, c.want)
			}
		})
	}
}
