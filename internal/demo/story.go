package demo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// waitLimit is how long the story waits for any one thing. It outlasts the longest cooldown.
const waitLimit = 45 * time.Second

// tell plays each scene. One that goes wrong says so, and the next still plays.
func (d *demo) tell(ctx context.Context) {
	scenes := []struct {
		title string
		play  func(context.Context) error
	}{
		{"Normal traffic", d.normalTraffic},
		{"A SIM swap", d.simSwap},
		{"An outage in Germany", d.germanOutage},
		{"A swap that the outage hid", d.hiddenSwap},
		{"A support look-up", d.supportLookUp},
		{"A flood", d.flood},
		{"A call fails over", d.failingCall},
		{"The audit log", d.auditLog},
	}
	failed := 0
	for i, scene := range scenes {
		d.narrator.begin(fmt.Sprintf("%d/%d %s", i+1, len(scenes), scene.title))
		err := scene.play(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			failed++
			d.narrator.fail(err)
		}
		if d.pause(ctx, 2); ctx.Err() != nil {
			return
		}
	}
	d.narrator.begin("The end")
	d.narrator.say("%d of %d scenes went as they should.", len(scenes)-failed, len(scenes))
}

// pause gives the reader time. Nothing that the story claims depends on it.
func (d *demo) pause(ctx context.Context, beats int) { bus.Pause(ctx, time.Duration(beats)*d.beat) }

// await polls condition until it holds or waitLimit has passed. It retries after an error.
func await(ctx context.Context, what string, condition func() (bool, error)) error {
	for began := time.Now(); ; {
		holds, err := condition()
		switch {
		case holds && err == nil:
			return nil
		case time.Since(began) > waitLimit && err != nil:
			return fmt.Errorf("waited %s for %s: %w", waitLimit, what, err)
		case time.Since(began) > waitLimit:
			return fmt.Errorf("waited %s for %s", waitLimit, what)
		case !bus.Pause(ctx, 100*time.Millisecond):
			return ctx.Err()
		}
	}
}

// expect sends one request and narrates its verdict. It fails if the verdict has
// any other decision than the one given.
func (d *demo) expect(ctx context.Context, what string, r streams.Request, decision string) (*streams.Verdict, error) {
	v, err := d.clients.demo.Verify(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("%s got no verdict: %w", r.Phone, err)
	}
	d.narrator.say("%s: %s (%s).", what, v.Decision, describe(v))
	if v.Decision != decision {
		return nil, fmt.Errorf("the decision should have been %s", decision)
	}
	return v, nil
}

func describe(v *streams.Verdict) string {
	var parts []string
	for _, s := range v.Signals {
		switch {
		case s.Score == nil:
			parts = append(parts, s.Provider+" "+s.Reason)
		case s.Facts["sim_swap"]:
			parts = append(parts, fmt.Sprintf("%s %.2f saw a swap", s.Provider, s.Weight))
		default:
			parts = append(parts, fmt.Sprintf("%s %.2f", s.Provider, s.Weight))
		}
	}
	return strings.Join(parts, ", ")
}

func (d *demo) normalTraffic(ctx context.Context) error {
	if _, err := d.expect(ctx, "+44 7400 123456, with each provider's weight", streams.Request{Phone: "+44 7400 123456"}, "allow"); err != nil {
		return err
	}
	d.pause(ctx, 4)
	var stats admission.Stats
	var shop counts
	err := await(ctx, "the shop's sign-ins to be allowed", func() (bool, error) {
		shop = d.traffic.tally().sum(lanes.P0, lanes.P1, lanes.P2)
		err := d.clients.fetchJSON(ctx, "admission", &stats)
		return shop.allowed >= 10 && stats.Finished > 0, err
	})
	if err != nil {
		return err
	}
	d.narrator.say("A shop is signing people in: %d of %d allowed so far. %s", shop.allowed, shop.sent(), latency(stats))
	return nil
}

func latency(s admission.Stats) string {
	return fmt.Sprintf("P99 is %.0f ms, against an SLO of %.0f ms.", s.P99MS, s.SLOMS)
}

func (d *demo) simSwap(ctx context.Context) error {
	number := "+44 7400 " + sim.EndSwappedTwilio
	v, err := d.expect(ctx, number, streams.Request{Phone: number}, "deny")
	if err != nil {
		return err
	}
	d.pause(ctx, 1)
	d.narrator.say("Its status is %s, for %s: a swap that one provider saw is never outvoted.", v.Status, strings.Join(v.Findings, " and "))
	return nil
}

func (d *demo) awaitBreaker(ctx context.Context, provider string, closed bool) error {
	var b breakers.Breaker
	want := map[bool]string{true: "close", false: "open"}[closed]
	err := await(ctx, provider+"'s German breaker to "+want, func() (_ bool, err error) {
		b, err = d.clients.breaker(ctx, provider, "DE")
		return b.Cause != "" && (b.State == health.Closed) == closed, err
	})
	if err == nil {
		d.narrator.say("The breaker for %s in DE is %s: %s.", provider, b.State, b.Why)
	}
	return err
}

func (d *demo) germanOutage(ctx context.Context) error {
	restoreVonage := d.simulators.inject(vonageGermany)
	defer restoreVonage()
	d.narrator.say("Vonage starts to answer 503 for German numbers.")
	if err := d.awaitBreaker(ctx, sim.Vonage, false); err != nil {
		return err
	}
	first, err := d.expect(ctx, "A customer's German sign-in", hiddenSwap, "allow")
	if err != nil {
		return err
	}
	d.hiddenSwapVerdict = first
	d.pause(ctx, 2)

	restoreTwilio := d.simulators.inject(twilioGermany)
	defer restoreTwilio()
	d.narrator.say("Twilio fails there too, which leaves nobody who can see a swap.")
	if err := d.awaitBreaker(ctx, sim.Twilio, false); err != nil {
		return err
	}
	_, signIn := d.expect(ctx, "A German sign-in", streams.Request{Phone: cleanNumber(germany)}, "step_up")
	payout, held := d.expect(ctx, "A German payout", streams.Request{Phone: cleanNumber(germany), Feature: "payout"}, "hold")
	_, abroad := d.expect(ctx, "A British sign-in", streams.Request{Phone: cleanNumber(britain)}, "allow")
	if err := errors.Join(signIn, held, abroad); err != nil {
		return err
	}
	d.pause(ctx, 5)

	restoreVonage()
	restoreTwilio()
	d.narrator.say("Both providers recover. Each breaker waits out its cooldown, then lets one probe through at a time.")
	return d.recovery(ctx, payout.ID)
}

func (d *demo) recovery(ctx context.Context, payout string) error {
	for _, provider := range []string{sim.Vonage, sim.Twilio} {
		if err := d.awaitBreaker(ctx, provider, true); err != nil {
			return err
		}
	}
	var v streams.Verdict
	err := await(ctx, "the held payout's webhook", func() (found bool, _ error) {
		v, found = d.simulators.revisedWebhook(payout)
		return found, nil
	})
	if err != nil {
		return err
	}
	d.narrator.say("A signed webhook ends the payout's hold: %s, in revision %d, by %s.", v.Decision, v.Revision, v.Cause)
	if v.Decision != "allow" {
		return errors.New("the decision should have been allow")
	}
	return nil
}

func (d *demo) flood(ctx context.Context) error {
	before, began := d.traffic.tally(), time.Now()
	restore := d.simulators.inject(flood)
	defer restore()
	d.narrator.say("Another tenant pours batch requests (p3) in over NATS.")
	d.pause(ctx, 7)
	var during tally
	var stats admission.Stats
	err := await(ctx, "the flood to be shed", func() (bool, error) {
		during = d.traffic.tally().since(before)
		err := d.clients.fetchJSON(ctx, "admission", &stats)
		return during[lanes.P3].shed > 0 && during[lanes.P0].sent() > 0 && during[lanes.P1].sent() > 0, err
	})
	if err != nil {
		return err
	}
	bulk, urgent, signIns := during[lanes.P3], during[lanes.P0], during[lanes.P1]
	d.narrator.say("It sent %d in %.1f s: %d got verdicts, and %d were shed with a 429.", bulk.sent(), time.Since(began).Seconds(), bulk.decided, bulk.shed)
	d.narrator.say("Meanwhile the shop got verdicts for %d of %d p0 and %d of %d p1 requests. %s",
		urgent.decided, urgent.sent(), signIns.decided, signIns.sent(), latency(stats))
	if urgent.lost() > 0 || signIns.lost() > bulk.lost()/2 {
		return errors.New("p0 should have lost nothing, and p1 far less than the flood")
	}
	return nil
}

func (d *demo) failingCall(ctx context.Context) error {
	defer d.simulators.inject(primaryRoute)()
	d.narrator.say("The primary voice route starts to fail, just as a fraud alert must go out.")
	id, err := d.clients.demo.Call(ctx, streams.CallRequest{Phone: callee(), Message: fraudAlert})
	if err != nil {
		return err
	}
	var call *streams.Call
	err = await(ctx, "the call to complete", func() (_ bool, err error) {
		call, err = d.clients.demo.GetCall(ctx, id)
		return err == nil && call.State == "completed", err
	})
	if err != nil {
		return err
	}
	for _, a := range call.Attempts {
		d.narrator.say("Dialled on %s: %s.", a.Route, strings.TrimSuffix(a.Outcome+" ("+a.Cause+")", " ()"))
	}
	if call.Route != telnyx.Backup || call.Result != "confirmed" {
		return fmt.Errorf("the call ended as %s on %s, and should have been confirmed on %s", call.Result, call.Route, telnyx.Backup)
	}
	d.narrator.say("The customer's answer is %q, under case %s. Their text receipt: %s.", call.Result, call.CaseNumber, call.Receipt)
	return nil
}

func (d *demo) auditLog(ctx context.Context) error {
	key, err := d.clients.fetch(ctx, "audit/key")
	if err != nil {
		return err
	}
	// The last hour covers this run, and leaves out most of a reused data folder's records.
	export, err := d.clients.fetch(ctx, "audit/export?from=1h")
	if err != nil {
		return err
	}
	report, err := audit.Verify(bytes.NewReader(export), string(key), nil)
	if err != nil {
		return fmt.Errorf("the export does not verify: %w", err)
	}
	d.narrator.say("The export verifies against the log's public key: %d records, %d of them breaker transitions.",
		report.Count, bytes.Count(export, []byte(`"type":"`+records.TypeTransition+`"`)))
	d.pause(ctx, 1)

	forged := bytes.Replace(export, []byte(`"decision":"deny"`), []byte(`"decision":"allow"`), 1)
	_, err = audit.Verify(bytes.NewReader(forged), string(key), nil)
	if _, caught := errors.AsType[*audit.Fault](err); !caught {
		return errors.New("a copy with a deny changed to allow should have failed")
	}
	d.narrator.say("A copy with one deny changed to allow fails: %v.", err)
	return nil
}
