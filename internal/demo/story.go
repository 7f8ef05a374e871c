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

// patience is how long the story waits for any one thing. It outlasts the longest cooldown.
const patience = 45 * time.Second

// tell plays each scene. One that goes wrong says so, and the next still plays.
func (d *demo) tell(ctx context.Context) {
	scenes := []struct {
		title string
		play  func(context.Context) error
	}{
		{"Normal traffic", d.normalTraffic},
		{"A SIM swap", d.simSwap},
		{"An outage in Germany", d.germanOutage},
		{"A flood", d.flood},
		{"A call fails over", d.failingCall},
		{"The audit log", d.auditLog},
	}
	failed := 0
	for i, scene := range scenes {
		d.voice.begin(fmt.Sprintf("%d/%d %s", i+1, len(scenes), scene.title))
		err := scene.play(ctx)
		if ctx.Err() != nil {
			return
		}
		if err != nil {
			failed++
			d.voice.regret(err)
		}
		if d.rest(ctx, 2); ctx.Err() != nil {
			return
		}
	}
	d.voice.begin("The end")
	d.voice.say("%d of %d scenes went as they should.", len(scenes)-failed, len(scenes))
}

// rest gives the reader time. Nothing that the story claims depends on it.
func (d *demo) rest(ctx context.Context, beats int) { bus.Pause(ctx, time.Duration(beats)*d.beat) }

// await asks until something is so, through errors too.
func await(ctx context.Context, what string, isSo func() (bool, error)) error {
	for began := time.Now(); ; {
		so, err := isSo()
		switch {
		case so && err == nil:
			return nil
		case time.Since(began) > patience && err != nil:
			return fmt.Errorf("waited %s for %s: %w", patience, what, err)
		case time.Since(began) > patience:
			return fmt.Errorf("waited %s for %s", patience, what)
		case !bus.Pause(ctx, 100*time.Millisecond):
			return ctx.Err()
		}
	}
}

// expect tells of one request and its verdict, and then holds it to a decision.
func (d *demo) expect(ctx context.Context, what string, r streams.Request, decision string) (*streams.Verdict, error) {
	v, err := d.clients.demo.Verify(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("%s got no verdict: %w", r.Phone, err)
	}
	d.voice.say("%s: %s (%s).", what, v.Decision, describe(v))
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
	d.rest(ctx, 4)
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
	d.voice.say("A shop is signing people in: %d of %d allowed so far. %s", shop.allowed, shop.sent(), latency(stats))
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
	d.rest(ctx, 1)
	d.voice.say("Its status is %s, for %s: a swap that one provider saw is never outvoted.", v.Status, strings.Join(v.Findings, " and "))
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
		d.voice.say("The breaker for %s in DE is %s: %s.", provider, b.State, b.Why)
	}
	return err
}

func (d *demo) germanOutage(ctx context.Context) error {
	mendVonage := d.world.breakUntil(vonageGermany)
	defer mendVonage()
	d.voice.say("Vonage starts to answer 503 for German numbers.")
	if err := d.awaitBreaker(ctx, sim.Vonage, false); err != nil {
		return err
	}
	if _, err := d.expect(ctx, "A German sign-in", streams.Request{Phone: someone(germany)}, "allow"); err != nil {
		return err
	}
	d.rest(ctx, 2)

	mendTwilio := d.world.breakUntil(twilioGermany)
	defer mendTwilio()
	d.voice.say("Twilio fails there too, which leaves nobody who can see a swap.")
	if err := d.awaitBreaker(ctx, sim.Twilio, false); err != nil {
		return err
	}
	_, signIn := d.expect(ctx, "A German sign-in", streams.Request{Phone: someone(germany)}, "step_up")
	payout, held := d.expect(ctx, "A German payout", streams.Request{Phone: someone(germany), Feature: "payout"}, "hold")
	_, abroad := d.expect(ctx, "A British sign-in", streams.Request{Phone: someone(britain)}, "allow")
	if err := errors.Join(signIn, held, abroad); err != nil {
		return err
	}
	d.rest(ctx, 5)

	mendVonage()
	mendTwilio()
	d.voice.say("Both providers recover. Each breaker waits out its cooldown, then lets one probe through at a time.")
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
		v, found = d.world.finalWebhook(payout)
		return found, nil
	})
	if err != nil {
		return err
	}
	d.voice.say("A signed webhook ends the payout's hold: %s, in revision %d, by %s.", v.Decision, v.Revision, v.Cause)
	if v.Decision != "allow" {
		return errors.New("the decision should have been allow")
	}
	return nil
}

func (d *demo) flood(ctx context.Context) error {
	before, began := d.traffic.tally(), time.Now()
	mend := d.world.breakUntil(flood)
	defer mend()
	d.voice.say("Another tenant pours batch requests (p3) in over NATS.")
	d.rest(ctx, 7)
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
	d.voice.say("It sent %d in %.1f s: %d got verdicts, and %d were shed with a 429.", bulk.sent(), time.Since(began).Seconds(), bulk.decided, bulk.shed)
	d.voice.say("Meanwhile the shop got verdicts for %d of %d p0 and %d of %d p1 requests. %s",
		urgent.decided, urgent.sent(), signIns.decided, signIns.sent(), latency(stats))
	if urgent.lost() > 0 || signIns.lost() > bulk.lost()/2 {
		return errors.New("p0 should have lost nothing, and p1 far less than the flood")
	}
	return nil
}

func (d *demo) failingCall(ctx context.Context) error {
	defer d.world.breakUntil(primaryRoute)()
	d.voice.say("The primary voice route starts to fail, just as a fraud alert must go out.")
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
		d.voice.say("Dialled on %s: %s.", a.Route, strings.TrimSuffix(a.Outcome+" ("+a.Cause+")", " ()"))
	}
	if call.Route != telnyx.Backup || call.Result != "confirmed" {
		return fmt.Errorf("the call ended as %s on %s, and should have been confirmed on %s", call.Result, call.Route, telnyx.Backup)
	}
	d.voice.say("The customer's answer is %q, under case %s. Their text receipt: %s.", call.Result, call.CaseNumber, call.Receipt)
	return nil
}

func (d *demo) auditLog(ctx context.Context) error {
	key, err := d.clients.fetch(ctx, "audit/key")
	if err != nil {
		return err
	}
	// An hour takes in this run, and bounds what a kept data folder adds.
	export, err := d.clients.fetch(ctx, "audit/export?from=1h")
	if err != nil {
		return err
	}
	report, err := audit.Verify(bytes.NewReader(export), string(key), nil)
	if err != nil {
		return fmt.Errorf("the export does not verify: %w", err)
	}
	d.voice.say("The export verifies against the log's public key: %d records, %d of them breaker transitions.",
		report.Count, bytes.Count(export, []byte(`"type":"`+records.TypeTransition+`"`)))
	d.rest(ctx, 1)

	forged := bytes.Replace(export, []byte(`"decision":"deny"`), []byte(`"decision":"allow"`), 1)
	_, err = audit.Verify(bytes.NewReader(forged), string(key), nil)
	if _, caught := errors.AsType[*audit.Fault](err); !caught {
		return errors.New("a copy with a deny changed to allow should have failed")
	}
	d.voice.say("A copy with one deny changed to allow fails: %v.", err)
	return nil
}
