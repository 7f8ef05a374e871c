package replay

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

const subjectControl = bus.SubjectOutcomes + ".control"

func TestTheFirstReleasesOutcomesGiveItsTransitions(t *testing.T) {
	stream, want := breakerstest.FirstRelease(t)
	w := newWhatIf(&health.Machine{}, breakers.SettingsOf(breakerstest.Config(t, "{}")), time.Time{})
	for _, msg := range stream {
		e, err := breakers.DecodeEntry(msg)
		if err == nil {
			err = w.apply(msg.Seq, msg.Time, e)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	result := w.result()
	wantReproduced(t, *result, want)
	if !strings.Contains(strings.Join(result.Notes, " "), "older release") {
		t.Errorf("the notes are %q", result.Notes)
	}
}

// Two slow lookups in ten open a breaker under the older rules only.
func TestAReplayFollowsARaisedRulesVersion(t *testing.T) {
	const theirs = "{cooldown: 7m, max_cooldown: 1h}"
	f := newFleet(t, breakerstest.Never)
	older := breakers.SettingsOf(breakerstest.Config(t, theirs))
	older.Version = 0
	msg, err := breakerstest.FirstFormat.Encode(subjectControl, breakers.Entry{Settings: &older})
	f.must(err)
	_, err = f.bus.Append(t.Context(), msg)
	f.must(err)
	slow := breakers.Attempt{Result: breakers.Good, Latency: 4 * time.Second}
	f.report("DE", 8, good)
	f.report("DE", 2, slow)
	f.awaitStored(10)
	bustest.Run(t, f.consumer.Run)
	f.await("DE", health.Open, 1)
	bustest.Eventually(t, "the version to be raised", func() bool {
		last, err := f.bus.Last(t.Context(), bus.StreamOutcomes, subjectControl)
		return err == nil && bytes.Contains(last.Data, []byte("rules_version"))
	})
	f.report("GB", 8, good)
	f.report("GB", 2, slow)
	f.report("US", 10, slow)
	f.await("US", health.Open, 1)
	wantReproduced(t, f.replay(theirs, time.Time{}), f.transitions())
}
