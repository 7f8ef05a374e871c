package breakers

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

// firstRelease reads a stream that the first release's code wrote, and the
// transitions that it made. Two slow calls in ten open GB, across a checkpoint,
// and one slow probe opens DE again. Neither would under today's rules.
func firstRelease(t *testing.T) (stream []bus.Message, transitions []records.Transition) {
	t.Helper()
	for line := range bytes.Lines(fixture(t, "outcomes-v1.jsonl")) {
		var stored struct {
			Subject     string
			At          time.Time
			Data        []byte
			Transitions []records.Transition
		}
		if err := json.Unmarshal(line, &stored); err != nil {
			t.Fatal(err)
		}
		stream = append(stream, bus.Message{
			Position: bus.Position{Seq: uint64(len(stream) + 1)},
			Subject:  stored.Subject, Header: entryFormat.NewMsg("", nil).Header, Data: stored.Data, Time: stored.At,
		})
		transitions = append(transitions, stored.Transitions...)
	}
	return stream, transitions
}

func TestTheFirstReleasesOutcomesGiveItsTransitions(t *testing.T) {
	stream, want := firstRelease(t)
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
	f := newFleet(t, never)
	p := f.view()
	c := f.idleConsumer(p.deps)
	older := SettingsOf(configWith(t, theirs))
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
