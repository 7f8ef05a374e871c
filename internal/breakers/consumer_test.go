package breakers

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers/breakerstest"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

const wholeIncident = "1:failure_rate 2:cooldown 3:recovered"

func (p *process) recover(country string, generation uint64) {
	p.t.Helper()
	p.await(country, health.HalfOpen, generation)
	p.probe(country, good)
	p.probe(country, good)
	p.await(country, health.Closed, generation+1)
}

func TestKillingTheConsumerLosesAndRepeatsNothing(t *testing.T) {
	f := newFleet(t, breakerstest.Quick)
	active, p := f.consumer(), f.view()
	active.awaitActive()
	standby := f.consumer()
	p.calls("GB", 10, failed)
	p.recover("GB", 2)
	p.calls("DE", 9, failed)
	p.settle()

	active.crash()
	p.calls("DE", 1, failed)
	p.recover("DE", 2)
	standby.awaitActive()
	f.wantHistory("GB", wholeIncident)
	f.wantHistory("DE", wholeIncident)
}

func TestRivalsThatAllWorkPublishEachTransitionOnce(t *testing.T) {
	f := newFleet(t, breakerstest.Quick)
	for range 3 {
		c := f.idleConsumer(f.deps())
		bustest.Run(t, untilCancelled(c.work))
	}
	p, countries := f.view(), []string{"DE", "FR", "GB", "IT", "US"}
	for _, country := range countries {
		p.calls(country, 10, failed)
	}
	for _, country := range countries {
		p.recover(country, 2)
		f.wantHistory(country, wholeIncident)
	}
}

func TestBreakersRideOutANATSRestart(t *testing.T) {
	f := newFleet(t, breakerstest.Quick)
	f.consumer()
	p := f.view()
	p.calls("DE", 9, failed)
	p.settle()
	reconnected := p.deps.Bus.Reconnected()
	f.server.Stop()
	f.server.Start()
	<-reconnected
	p.calls("DE", 1, failed)
	p.recover("DE", 2)
	f.wantHistory("DE", wholeIncident)
}

func TestAReloadIsAnEntry(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	f.consumer().awaitActive()
	standby, p := f.consumer(), f.view()
	standby.deps.Config.Swap(breakerstest.Config(t, "{min_calls: 100000, streak: {failures: 2, lasting: 0s}}"))
	bustest.Eventually(t, "the new rules to apply", func() bool {
		permit := p.Check("vonage", "DE")
		p.Report(1, Attempt{Permit: permit, Result: good.Result}, Attempt{Permit: permit, Result: good.Result},
			Attempt{Permit: permit, Result: good.Result}, Attempt{Permit: permit, Result: failed.Result}, Attempt{Permit: permit, Result: failed.Result})
		return !permit.Allowed
	})
	f.wantHistory("DE", "1:streak")
}

func TestUnreadableEntriesAndSnapshotsAreSteppedOver(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	_, err := f.bus.State.Put(t.Context(), snapshotKey, []byte("torn"))
	f.must(err)
	for subject, data := range map[string]string{
		subjectReports: "\x01\x09cut", SubjectCheckpoints: "torn", subjectControl: `{"command":{"provider":"a b","country":"DE","action":"open"}}`,
	} {
		_, err := f.bus.Append(t.Context(), entryFormat.NewMsg(subject, []byte(data)))
		f.must(err)
	}
	f.consumer()
	p := f.view()
	p.calls("DE", 10, failed)
	p.await("DE", health.Open, 1)
}

// After any loss the breaker recovers and opens again, and a process started
// afterwards agrees, with no generation used twice.
func TestLostStreamsNeverWedgeABreaker(t *testing.T) {
	const state = "KV_STATE"
	purge := func(f *fleet, stream string, options ...jetstream.StreamPurgeOpt) {
		f.must(f.bus.Stream(stream).Purge(f.t.Context(), options...))
	}
	for name, c := range map[string]struct {
		live bool // the consumer runs on
		lose func(*fleet)
	}{
		"outcomes recreated, live": {true, func(f *fleet) { f.recreate(bus.StreamOutcomes) }},
		"records recreated, live":  {true, func(f *fleet) { f.recreate(bus.StreamRecords) }},
		"everything, live":         {true, func(f *fleet) { f.recreate(bus.StreamOutcomes, bus.StreamRecords, state) }},
		"outcomes recreated":       {false, func(f *fleet) { f.recreate(bus.StreamOutcomes) }},
		"records trimmed":          {false, func(f *fleet) { purge(f, bus.StreamRecords) }},
		"snapshot lost":            {false, func(f *fleet) { f.recreate(state) }},
		"snapshot and outcomes":    {false, func(f *fleet) { f.recreate(state); purge(f, bus.StreamOutcomes) }},
		"all but a fuser's memory": {false, func(f *fleet) { f.recreate(bus.StreamOutcomes, bus.StreamRecords, state) }},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t, breakerstest.Quick)
			consumer, old := f.consumer(), f.view()
			old.calls("DE", 10, failed)
			old.await("DE", health.HalfOpen, 2)
			if !c.live {
				consumer.stop()
			}
			c.lose(f)
			bustest.Eventually(t, "the last transition to be on record", func() bool {
				if name == "records trimmed" {
					return true // the next consumer restores it
				}
				return len(storedRecords[records.Transition](f, records.TypeTransition)) > 0
			})
			if !c.live {
				f.consumer()
			}

			young := f.view()
			young.await("DE", health.HalfOpen, 2)
			bustest.Eventually(t, "the breaker to close", func() bool {
				permit := young.ClaimProbe(t.Context(), young.Check("vonage", "DE"), 0)
				young.Report(1, Attempt{Permit: permit, Result: good.Result})
				return young.Check("vonage", "DE").Allowed
			})
			old.await("DE", health.Closed, 3)
			young.calls("DE", 30, failed)
			old.await("DE", health.HalfOpen, 5)
		})
	}
}

func TestSkippedGenerationsLeaveAGap(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	for _, generation := range []uint64{1, 2, 5, 5, 6} {
		_, err := transitionLog{f.bus}.publish(t.Context(), health.Transition{
			Key: health.Key{Provider: "vonage", Country: "DE"}, Generation: generation,
			From: health.Closed, To: health.Open, At: time.Unix(int64(generation), 0),
		})
		f.must(err)
	}
	gaps := storedRecords[records.TransitionGap](f, "audit.gap")
	if len(gaps) != 1 || gaps[0].Cause != "transitions_lost" || gaps[0].After.Unix() != 2 {
		t.Errorf("gaps: %+v; want one, after generation 2", gaps)
	}
}

func TestAConditionRaisedAgainKeepsItsID(t *testing.T) {
	f := newFleet(t, breakerstest.Never)
	c := f.idleConsumer(f.deps())
	out := effects{conditions: []records.Condition{{Key: "a", Firing: true}, {Key: "a"}, {Key: "b"}}}
	for _, seq := range []uint64{7, 7, 8} {
		f.must((&leader{Consumer: c}).publish(t.Context(), bus.Message{Position: bus.Position{Seq: seq}}, out))
	}
	ids := map[string]bool{}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	f.must(f.bus.Follow(ctx, bus.Following{Stream: bus.StreamRecords, CaughtUp: stop, Handle: func(msg bus.Message) error {
		var record bus.Record
		err := bus.RecordFormat.Decode(msg.Header, msg.Data, &record)
		ids[record.ID] = true
		return err
	}}))
	if len(ids) != 6 {
		t.Errorf("ids: %v; want three for each of two entries", ids)
	}
}
