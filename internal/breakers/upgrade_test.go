package breakers

import (
	"bytes"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

func TestTheFirstReleasesOutcomesGiveItsTransitions(t *testing.T) {
	stream, want := breakerstest.FirstRelease(t)
	s := newState()
	var got []records.Transition
	for _, msg := range stream {
		e, err := DecodeEntry(msg)
		if err == nil && msg.Subject == SubjectCheckpoints {
			s, err = decodeState(msg.Data)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, transition := range s.apply(msg, e).transitions {
			got = append(got, records.TransitionOf(transition))
		}
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

// In a rolling upgrade the settings in force can lack a version: an older fuser
// wrote them, or the snapshot that holds them.
func TestAConsumerThatTakesOverRaisesTheRulesVersion(t *testing.T) {
	const theirs = "{cooldown: 7m, max_cooldown: 1h}"
	f := newFleet(t, breakerstest.Never)
	p := f.view()
	c := f.idleConsumer(p.deps)
	older := SettingsOf(breakerstest.Config(t, theirs))
	older.Version = 0
	f.must(appendEntry(t.Context(), f.bus, Entry{Settings: &older}))
	slow := Attempt{Result: Good, Latency: 4 * time.Second}
	p.calls("DE", 8, good)
	p.calls("DE", 2, slow)
	bustest.Eventually(t, "the reports to be stored", func() bool {
		stored := 0
		f.readEntries(subjectReports, func(msg bus.Message) error {
			e, err := DecodeEntry(msg)
			stored += len(e.Report.Observations)
			return err
		})
		return stored == 10
	})

	bustest.Run(t, c.Run)
	p.await("DE", health.Open, 1)
	bustest.Eventually(t, "the version to be raised", func() bool {
		last, err := f.bus.Last(t.Context(), bus.StreamOutcomes, subjectControl)
		return err == nil && bytes.Contains(last.Data, []byte("rules_version"))
	})
	p.calls("GB", 8, good)
	p.calls("GB", 2, slow)
	p.calls("US", 10, slow)
	p.await("US", health.Open, 1)
	f.wantHistory("GB", "")
	// The rest of the older fuser's settings still hold, on both sides of the change.
	opened := slices.DeleteFunc(p.List(), func(b Breaker) bool { return b.RetryAt == nil || b.RetryAt.Sub(b.Since) != 7*time.Minute })
	if len(opened) != 2 {
		t.Errorf("want DE and US open for 7m, got %+v", p.List())
	}
}
