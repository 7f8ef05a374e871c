package admission

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/lanes"
)

func run(t *testing.T, r *recorder) (stop func()) {
	return bustest.Run(t, func(ctx context.Context) error {
		r.run(ctx)
		return nil
	})
}

// stored waits for the nth record, and decodes its fields. Like the auditor,
// it leaves out repeats: a write that is cut off by a stop is made again.
func stored[T any](t *testing.T, b *bus.Bus, n int, wantType string) (fields T) {
	t.Helper()
	var record bus.Record
	for seq, seen := uint64(1), map[string]bool{}; len(seen) < n; seq++ {
		bustest.Eventually(t, "a record of type "+wantType, func() bool {
			msg, err := b.Stream(bus.StreamRecords).GetMsg(t.Context(), seq)
			return err == nil && bus.RecordFormat.Decode(msg.Header, msg.Data, &record) == nil
		})
		seen[record.ID] = true
	}
	if err := json.Unmarshal(record.Fields, &fields); err != nil || record.Type != wantType {
		t.Fatalf("record %d is a %s, want a %s (%v)", n, record.Type, wantType, err)
	}
	return fields
}

func TestSheddingWithShortLullsIsOneEpisode(t *testing.T) {
	b := bustest.NewServer(t).Connect()
	r, start := newRecorder("ingest", b, testLog(t)), time.Now()
	run(t, r)
	for second := range 12 {
		now := start.Add(time.Duration(second) * time.Second)
		latest := tally{Admitted: [lanes.Classes]int{lanes.P1: 10}}
		if second == 0 || second == 4 {
			latest.shed(now, lanes.P3)
		}
		r.noteShedding(now, latest)
	}
	started := stored[records.Shedding](t, b, 1, records.TypeSheddingStarted)
	ended := stored[records.Shedding](t, b, 2, records.TypeSheddingEnded)
	if !started.Since.Equal(start) || !ended.Since.Equal(start) || ended.DurationMS != 4000 || ended.Shed[lanes.P3] != 2 {
		t.Errorf("started %+v, ended %+v", started, ended)
	}
	if got := ended.Admitted[lanes.P1]; got != 50 {
		t.Errorf("%d were admitted in the episode's five summaries, want 50", got)
	}
}

func TestStoppingEndsTheEpisode(t *testing.T) {
	server, cfg := bustest.NewServer(t), configWith(t, "rate: 0", "rate: 0")
	in, stop := startIngest(t, server, cfg)
	_, _ = fill(t, in, request(cfg, lanes.P2))
	stored[records.Shedding](t, in.bus, 1, records.TypeSheddingStarted)
	stop()
	if ended := stored[records.Shedding](t, in.bus, 2, records.TypeSheddingEnded); ended.Shed[lanes.P2] != 1 {
		t.Errorf("ended %+v", ended)
	}
}

func TestAMissedSLOIsRaisedOnceItLastsAndEndedByAnyIngest(t *testing.T) {
	b := bustest.NewServer(t).Connect()
	now := time.Now().Truncate(time.Second)
	hold := func(r *recorder, inside float64, lasting time.Duration) {
		for end := now.Add(lasting); now.Before(end); now = now.Add(time.Second) {
			r.noteSLO(now, Stats{Finished: 1000, InsideSLO: inside})
		}
	}
	first := newRecorder("ingest", b, testLog(t))
	stop := run(t, first)
	hold(first, 0.5, sloAlertAfter/2)
	hold(first, 1, time.Second)
	began := now
	hold(first, 0.9, 3*sloAlertAfter)
	if c := stored[records.Condition](t, b, 1, records.TypeCondition); !c.Firing || !c.Since.Equal(began) {
		t.Errorf("raised %+v, want it firing since %v", c, began)
	}
	stop()

	second := newRecorder("ingest", b, testLog(t))
	run(t, second)
	bustest.Eventually(t, "the new ingest to learn of the alert", second.sloInherited.Load)
	hold(second, 1, 2*sloAlertAfter)
	if c := stored[records.Condition](t, b, 2, records.TypeCondition); c.Firing || c.Key != sloKey {
		t.Errorf("raised %+v, want its end", c)
	}
}

func TestAQuotasAlertIsRaisedOnceAndEndedByAnyIngest(t *testing.T) {
	b, now := bustest.NewServer(t).Connect(), time.Now()
	first := newRecorder("ingest", b, testLog(t))
	stop := run(t, first)
	for learned := 50.0; learned > 47; learned-- {
		first.noteQuotas(now, []Quota{{Provider: "hlr", Rate: 10}, {Provider: "vonage", Country: "DE", Rate: learned, Learned: learned}})
	}
	if c := stored[records.Condition](t, b, 1, records.TypeCondition); !c.Firing || c.Key != "quota/vonage/DE" {
		t.Errorf("raised %+v", c)
	}
	stop()

	second := newRecorder("ingest", b, testLog(t))
	run(t, second)
	bustest.Eventually(t, "the new ingest to learn of the alert", func() bool { return second.quotasInherited.Load() != nil })
	second.noteQuotas(now, nil)
	second.noteQuotas(now.Add(quotaAlertLingers-time.Second), nil)
	if len(second.quotas) != 1 {
		t.Error("it ended before its hold was over")
	}
	second.noteQuotas(now.Add(quotaAlertLingers), nil)
	if c := stored[records.Condition](t, b, 2, records.TypeCondition); c.Firing || c.Key != "quota/vonage/DE" {
		t.Errorf("raised %+v, want its end", c)
	}
}
