package replay

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

const subjectControl = bus.SubjectOutcomes + ".control"

// firstFormat is how the first release marked a control entry.
var firstFormat = bus.Format{Name: "control entry", Newest: 1}

func TestTheFirstReleasesOutcomesGiveItsTransitions(t *testing.T) {
	stream, err := os.ReadFile("../breakers/testdata/outcomes-v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	w := newWhatIf(&health.Machine{}, breakers.SettingsOf(configWith(t, "{}")), time.Time{})
	var (
		want []records.Transition
		seq  uint64
	)
	for line := range bytes.Lines(stream) {
		var stored struct {
			Subject     string
			At          time.Time
			Data        []byte
			Transitions []records.Transition
		}
		if err := json.Unmarshal(line, &stored); err != nil {
			t.Fatal(err)
		}
		e, err := breakers.DecodeEntry(bus.Message{Subject: stored.Subject, Header: firstFormat.NewMsg("", nil).Header, Data: stored.Data})
		if err != nil {
			t.Fatal(err)
		}
		seq++
		if err := w.apply(seq, stored.At, e); err != nil {
			t.Fatal(err)
		}
		want = append(want, stored.Transitions...)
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
	f := newFleet(t, never)
	older := breakers.SettingsOf(configWith(t, theirs))
	older.Version = 0
	msg, err := firstFormat.Encode(subjectControl, breakers.Entry{Settings: &older})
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
