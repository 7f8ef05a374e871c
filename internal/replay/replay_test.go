package replay

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

func wantReproduced(t *testing.T, result Result, stored []records.Transition) {
	t.Helper()
	want, got := map[string][]string{}, map[string][]string{}
	for _, r := range stored {
		want[r.Country] = append(want[r.Country], fmt.Sprint(r.To, r.Why(), r.RetryAt))
	}
	for _, b := range result.Breakers {
		if !reflect.DeepEqual(b.Recorded, b.Replayed) || b.SavedCalls+b.LostAnswers > 0 || b.UnknownMS > 0 {
			t.Errorf("the same config made a difference: %+v", b)
		}
		for _, c := range b.Replayed {
			var retryAt time.Time
			if c.CooldownMS > 0 {
				retryAt = c.At.Add(time.Duration(c.CooldownMS) * time.Millisecond)
			}
			got[b.Country] = append(got[b.Country], fmt.Sprint(c.To, c.Why, retryAt))
		}
	}
	if len(want) == 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("replayed %v\nrecorded %v", got, want)
	}
}

func TestAnUnchangedConfigReproducesTheRecord(t *testing.T) {
	f := newFleet(t, breakerstest.Quick)
	bustest.Run(t, f.consumer.Run)
	f.report("DE", 25, failed) // fifteen of them late
	f.await("DE", health.HalfOpen, 2)
	f.probe("DE", failed)
	f.recover("DE", 4)
	f.order("drill", "GB")
	f.recover("GB", 2)
	before, midway := len(f.transitions()), time.Now()
	f.report("US", 1, breakers.Attempt{Result: breakers.AccountFault})
	f.await("*", health.HalfOpen, 2)
	f.order("reset", "*")

	stored := f.transitions()
	wantReproduced(t, f.replay(breakerstest.Quick, time.Time{}), stored)
	wantReproduced(t, f.replay(breakerstest.Quick, midway), stored[before:])
	if got := f.replay(breakerstest.Quick, time.Now().Add(time.Hour)); got.Calls != 0 || len(got.Breakers) != 0 {
		t.Errorf("the future holds %+v", got)
	}
	f.post(breakerstest.Viewer, "replay", `{}`, http.StatusBadRequest, nil)
}

func TestAReplayStartsFromACheckpointOnceOutcomesHaveExpired(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.report("DE", 9, failed)
	last := f.awaitStored(9)
	bustest.Run(t, f.consumer.Run)
	bustest.Eventually(t, "a checkpoint", func() bool {
		_, err := f.bus.Last(t.Context(), bus.StreamOutcomes, breakers.SubjectCheckpoints)
		return err == nil
	})
	f.report("DE", 1, failed)
	f.await("DE", health.Open, 1)
	f.must(f.bus.Stream(bus.StreamOutcomes).Purge(t.Context(), jetstream.WithPurgeSequence(last+1)))

	result := f.replay(breakerstest.Never, time.Time{})
	wantReproduced(t, result, f.transitions())
	if !strings.Contains(strings.Join(result.Notes, " "), "can no longer be replayed") {
		t.Errorf("the notes are %q", result.Notes)
	}
}

// whatIfOutage has one call a second for 400 s, failing from 100 s to 200 s.
func whatIfOutage(t *testing.T, recorded, candidate string) Breaker {
	t.Helper()
	key, live := health.Key{Provider: "vonage", Country: "DE"}, &health.Machine{}
	w := newWhatIf(&health.Machine{}, breakers.SettingsOf(breakerstest.Config(t, candidate)), time.Time{})
	for second := range 400 {
		apply := func(e breakers.Entry) {
			at := epoch.Add(time.Duration(second) * time.Second)
			live.Advance(uint64(second), at)
			e.ApplyTo(live)
			if err := w.apply(uint64(second), at, e); err != nil {
				t.Fatal(err)
			}
		}
		if second == 0 {
			apply(breakers.Entry{Settings: new(breakers.SettingsOf(breakerstest.Config(t, recorded)))})
		}
		apply(breakers.Entry{})
		o := health.Outcome{Key: key, Result: health.Good, Generation: live.Last(key).Generation}
		if second >= 100 && second < 200 {
			o.Result = health.Failed
		}
		if live.Last(key).To == health.HalfOpen {
			o.Lease = uint64(second)
			apply(breakers.Entry{Claim: &health.Claim{Key: key, Lease: o.Lease, For: time.Second}})
		}
		if live.Last(key).To != health.Open {
			apply(breakers.Entry{Report: &breakers.Report{Observations: []breakers.Observation{{Outcome: o}}}})
		}
	}
	return w.result().Breakers[0]
}

func TestWhatOtherRulesWouldHaveDone(t *testing.T) {
	const blind = "{failure_rate: 1, streak: {failures: 0}}"
	story := func(b Breaker) string {
		var text strings.Builder
		for _, c := range b.Replayed {
			fmt.Fprintf(&text, "%s %.0f, ", c.To, c.At.Sub(epoch).Seconds())
		}
		return text.String() + fmt.Sprintf("saved %d of %d, lost %d, unknown %ds", b.SavedCalls, b.FailedCalls, b.LostAnswers, b.UnknownMS/1000)
	}
	for _, c := range []struct{ recorded, candidate, want string }{
		// 16 calls open it, and one probe fails: the other 83 are saved. The second cooldown runs 5 s past the outage.
		{blind, "{}", "open 115, half_open 145, open 145, half_open 205, closed 206, saved 83 of 100, lost 5, unknown 0s"},
		// Rules that never open would have made the calls of both cooldowns.
		{"{}", blind, "saved 0 of 17, lost 0, unknown 90s"},
		// It opens 13 calls sooner, and then has only the real probes to go by.
		{"{}", "{streak: {failures: 3, lasting: 0s}}", "open 102, half_open 132, open 145, half_open 205, closed 206, saved 13 of 17, lost 0, unknown 13s"},
	} {
		if got := story(whatIfOutage(t, c.recorded, c.candidate)); got != c.want {
			t.Errorf("%s in place of %s:\n got %s\nwant %s", c.candidate, c.recorded, got, c.want)
		}
	}
}
