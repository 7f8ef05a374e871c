package breakers

import (
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
)

var (
	germany = health.Key{Provider: "vonage", Country: "DE"}

	storedReport = "\x01\x02f1\x07" +
		"\x05\x03hlr\x02DE\xa8\x46\x00\x00" +
		"\xfa\x06vonage\x02DE\xe8\x07\x04\x02\x09\x01\x08HTTP 503"
	storedOutcomes = []Observation{
		{Outcome: health.Outcome{Key: health.Key{Provider: "hlr", Country: "DE"}, Result: health.Good, Latency: 9 * time.Millisecond}, noData: true},
		{Outcome: health.Outcome{
			Key: germany, Result: health.Failed, Latency: time.Millisecond, Generation: 4, WholeGeneration: 2,
			Lease: 9, OwnCredentials: true, Drill: true, Detail: "HTTP 503",
		}, refused: fusion.SIMSwap},
	}
)

func TestStoredReportStaysReadable(t *testing.T) {
	got, err := decodeReport([]byte(storedReport))
	if want := (&Report{"f1", 7, storedOutcomes}); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	if written := appendObservation(appendObservation(appendReportHead(nil, "f1", 7), storedOutcomes[0]), storedOutcomes[1]); string(written) != storedReport {
		t.Errorf("wrote %q", written)
	}
	for cut := range len(storedReport) {
		got, err := decodeReport([]byte(storedReport[:cut]))
		if err == nil && !reflect.DeepEqual(got.Observations, storedOutcomes[:len(got.Observations)]) {
			t.Errorf("cut at %d, it reads as %+v", cut, got)
		}
	}
}

func fixture(t *testing.T, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestStoredTransitionStaysReadable(t *testing.T) {
	got, err := decodeTransition(bus.RecordFormat.NewMsg("", nil).Header, fixture(t, "transition-v1.json"))
	want := health.Transition{
		Key: germany, Generation: 3, Seq: 41, At: epoch, From: health.HalfOpen, To: health.Open,
		Cause: health.CauseProbeFailed, Origin: health.CauseStreak, Active: 7, Cooldown: time.Minute, Account: true, Detail: "HTTP 401",
		Figures: health.Figures{Calls: 2, Failures: 1, P95: 40 * time.Millisecond},
	}
	if err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestStoredStateAndEntriesStayReadable(t *testing.T) {
	s, err := decodeState(compress(fixture(t, "state-v1.json")))
	if err != nil {
		t.Fatal(err)
	}
	if s.Position != (bus.Position{Epoch: "E", Seq: 40}) || !s.Anomalies.NoData["vonage"]["DE"].Firing || s.Anomalies.Refusals["vonage"]["*"].Facts != fusion.SIMSwap {
		t.Errorf("got %+v", s)
	}
	for _, c := range []struct {
		stored string
		want   health.State
	}{
		{`{"settings":{"providers":{"vonage":{"window":60000000000,"cooldown":30000000000}},"default":{}}}`, health.Closed},
		{`{"adopt":{"provider":"vonage","country":"DE","generation":3,"to":"open","cause":"forced"}}`, health.Open},
		{`{"command":{"provider":"vonage","country":"DE","action":"release","by":"oncall","reason":"done"}}`, health.HalfOpen},
		{`{"claim":{"provider":"vonage","country":"DE","lease":5,"for":6000000000},"reply_to":"x"}`, health.HalfOpen},
	} {
		msg := bus.Message{Subject: subjectControl, Header: entryFormat.NewMsg("", nil).Header, Data: []byte(c.stored), Time: epoch}
		e, err := DecodeEntry(msg)
		if out := s.apply(msg, e); err != nil || out.refusal != "" || s.Machine.Last(germany).To != c.want {
			t.Errorf("%s: %+v, %v", c.stored, out, err)
		}
	}
	if s.Machine.Due() != epoch.Add(6*time.Second) || s.Machine.Settings().For("vonage").Cooldown != 30*time.Second {
		t.Errorf("the lease ends at %s, under %+v", s.Machine.Due(), s.Machine.Settings())
	}
}

func BenchmarkConsumeReport(b *testing.B) {
	s, data := newState(), appendReportHead(nil, "fuser-0123456", 20)
	s.Machine.Configure(SettingsOf(breakerstest.Config(b, "{}")))
	for _, provider := range []string{"twilio", "vonage", "hlr"} {
		data = appendObservation(data, Observation{Outcome: health.Outcome{Key: health.Key{Provider: provider, Country: "DE"}, Result: health.Good, Latency: 40 * time.Millisecond}})
	}
	msg := bus.Message{Subject: subjectReports, Data: data, Time: epoch}
	for b.Loop() {
		msg.Time = msg.Time.Add(time.Millisecond)
		e, err := DecodeEntry(msg)
		if err != nil {
			b.Fatal(err)
		}
		s.apply(msg, e)
	}
	b.ReportMetric(float64(len(data)), "bytes/report")
}
