package breakers

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/health"
)

const (
	// claimWait bounds the delay that a request suffers for being the probe.
	claimWait = 500 * time.Millisecond
	// leaseMargin covers that wait and the report's way to the stream.
	leaseMargin = claimWait + time.Second
	// claimBackoff is how long a process waits after a claim before it makes
	// another. It is short, since a lease may end early and nobody announces that.
	claimBackoff = 100 * time.Millisecond
	// longestLag is how long a late answer to a claim is listened for.
	longestLag = time.Minute
	// backgroundWait is how long a half-open breaker waits for live traffic to probe
	// it. A background lookup is a worse probe: it asks about a number that has already failed.
	backgroundWait = 2 * time.Second
)

// ClaimProbe asks for the one probe lease in the fleet, if p needs it. The
// result is Allowed if the call may be made, and must then be reported. The
// lease lasts a little longer than timeout.
//
// While the health consumer is known to answer too late, the call is made without its
// answer, or no breaker could close until it caught up. The stream has the claim before
// the outcome, so the outcome counts only if the lease is granted. There is then one
// probe at a time in each process, and not in the fleet.
func (v *View) ClaimProbe(ctx context.Context, p Permit, timeout time.Duration) Permit {
	if !p.NeedsProbe {
		return p
	}
	p, probed := v.beginClaim(p.Key, p.Background)
	if !p.NeedsProbe {
		return p
	}
	pause := claimBackoff
	defer func() { v.endClaim(probed, pause) }()
	p.NeedsProbe = false
	if !p.Background {
		v.announceLiveProbe(p.Key)
	}

	claim := health.Claim{Key: p.Key, Lease: rand.Uint64() | 1, For: timeout + leaseMargin, OwnCredentials: v.hasOwnCredentials(p.Key)}
	waiting, cancel := context.WithTimeout(ctx, claimWait)
	defer cancel()
	a, err := v.ask(waiting, Entry{Claim: &claim}, v.post)
	granted := Permit{Allowed: true, Key: p.Key, Generation: a.Last.Generation, WholeGeneration: a.Whole.Generation, Lease: claim.Lease, Background: p.Background}
	switch {
	case errors.Is(err, errUnanswered) && ctx.Err() == nil && v.consumerLags.Load() && !v.isProbing(probed):
		v.deps.Log.Warn("the health consumer lags, so a probe is made without its answer", "provider", p.Provider, "country", p.Country)
		granted.Generation, granted.WholeGeneration, pause = p.Generation, p.WholeGeneration, claim.For // its report ends the pause
	case err != nil:
		v.Report(0, Attempt{Permit: granted, Ignored: true}) // frees the lease, in case it is granted later
		return p
	case a.Refusal != "":
		p.RetryAt = a.Last.RetryAt()
		return p
	}
	v.beginProbe(probed, ownProbe{lease: claim.Lease, until: time.Now().Add(claim.For)})
	return granted
}

// ownProbe is a probe that this process has begun and not reported. Another
// process may report it, as with a voice call, so it also ends with its lease.
type ownProbe struct {
	lease uint64
	until time.Time
}

func (v *View) beginProbe(probed []*replica, probe ownProbe) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range probed {
		r.probe = probe
	}
}

func (v *View) isProbing(probed []*replica) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.ContainsFunc(probed, func(r *replica) bool { return time.Now().Before(r.probe.until) })
}

// beginClaim checks again, since the caller has waited for a seat. If a probe
// is still needed, it keeps this process's other requests from claiming too.
func (v *View) beginClaim(key health.Key, background bool) (Permit, []*replica) {
	v.mu.Lock()
	defer v.mu.Unlock()
	own, whole := v.replicaOf(key), v.replicaOf(key.Whole())
	p := v.permit(own, whole, background)
	if !p.NeedsProbe {
		return p, nil
	}
	var probed []*replica
	if own.last.To == health.HalfOpen {
		probed = append(probed, own)
	}
	if whole.last.To == health.HalfOpen && !whole.last.Spares(v.hasOwnCredentials(key)) {
		probed = append(probed, whole)
	}
	for _, r := range probed {
		r.claiming = true
	}
	return p, probed
}

func (v *View) endClaim(probed []*replica, pause time.Duration) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, r := range probed {
		r.claiming, r.nextClaim = false, time.Now().Add(pause)
	}
}

func (v *View) probesEnded(attempts []Attempt) {
	for _, a := range attempts {
		if a.Permit.Lease == 0 {
			continue
		}
		if !a.Permit.Background {
			v.announceLiveProbe(a.Permit.Key)
		}
		v.mu.Lock()
		for _, r := range [...]*replica{v.replicaOf(a.Permit.Key), v.replicaOf(a.Permit.Whole())} {
			r.nextClaim = time.Time{}
			if r.probe.lease == a.Permit.Lease {
				r.probe = ownProbe{}
			}
		}
		v.mu.Unlock()
	}
}

// announceLiveProbe tells the fleet that live traffic has claimed or ended a probe.
// It is not stored: where it is missed, background work only probes sooner.
func (v *View) announceLiveProbe(key health.Key) {
	v.noteLiveProbe(key)
	v.announce(subjectLiveProbes, key)
}

func (v *View) onLiveProbe(msg *nats.Msg) {
	var key health.Key
	if noticeFormat.Decode(msg.Header, msg.Data, &key) == nil && checkKey(key) == nil {
		v.noteLiveProbe(key)
	}
}

func (v *View) noteLiveProbe(key health.Key) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.replicaOf(key).keepForLiveTraffic()
	if whole := v.replicaOf(key.Whole()); !whole.last.Spares(v.hasOwnCredentials(key)) {
		whole.keepForLiveTraffic()
	}
}

func (r *replica) keepForLiveTraffic() { r.backgroundWaitsUntil = time.Now().Add(backgroundWait) }

// errUnanswered means that an entry was sent, and no consumer got to it in time.
var errUnanswered = errors.New("the health consumer has not answered")

// ask sends an entry and waits for the consumer's answer.
func (v *View) ask(ctx context.Context, e Entry, send func(*nats.Msg) error) (answer, error) {
	e.ReplyTo = v.deps.Bus.Conn.NewInbox()
	answers, err := v.deps.Bus.Conn.SubscribeSync(e.ReplyTo)
	if err != nil {
		return answer{}, err
	}
	unanswered := false
	defer func() {
		if unanswered && v.awaitingLate.CompareAndSwap(false, true) {
			go v.awaitLate(answers)
		} else {
			_ = answers.Unsubscribe() // it fails only once the connection is closed
		}
	}()
	msg, err := entryFormat.Encode(subjectControl, e)
	if err != nil {
		return answer{}, err
	}
	v.flushReport() // a claim follows what this process has reported
	if err := send(msg); err != nil {
		return answer{}, err
	}
	reply, err := answers.NextMsgWithContext(ctx)
	if err != nil {
		unanswered = errors.Is(err, context.DeadlineExceeded)
		return answer{}, errUnanswered
	}
	v.consumerLags.Store(false)
	var a answer
	if err := noticeFormat.Decode(reply.Header, reply.Data, &a); err != nil {
		return answer{}, err
	}
	v.learnAll(a.Last, a.Whole)
	return a, nil
}

// awaitLate finds out why an entry went unanswered. If the answer still comes, the
// consumer lags. If not, there is no consumer.
func (v *View) awaitLate(answers *nats.Subscription) {
	defer v.awaitingLate.Store(false)
	_, err := answers.NextMsg(longestLag)
	v.consumerLags.Store(err == nil)
	_ = answers.Unsubscribe() // it fails only once the connection is closed
}
