package breakers

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/health"
)

const (
	// defaultPause is for a provider that throttles without saying for how long.
	defaultPause = time.Second
	maxPause     = time.Hour
	// pauseStep keeps a hundred calls that were throttled together from
	// telling the fleet a hundred times.
	pauseStep = 100 * time.Millisecond
)

// Report sends the attempts of one request as one outcome message, and never
// blocks. Active is the number of verifications in flight in this process.
//
// Reports are not confirmed. One that is lost makes a breaker open a call
// later, or a probe's lease run out.
func (v *View) Report(active int, attempts ...Attempt) {
	buf := appendReportHead(make([]byte, 0, 32+24*len(attempts)), v.deps.ID, active)
	head, probed := len(buf), false
	var failed []*Attempt
	for i := range attempts {
		a := &attempts[i]
		if !a.Permit.Allowed {
			continue
		}
		if a.result() == Throttled {
			v.throttled(a)
		}
		o := a.observation()
		probed = probed || o.Lease != 0
		if o.Result != health.Inconclusive || o.Lease != 0 || o.refused != 0 || o.badRequest {
			buf = appendObservation(buf, o)
		}
		if o.Result == health.Failed {
			failed = append(failed, a)
		}
	}
	if len(buf) > head {
		_ = v.post(&nats.Msg{Subject: subjectReports, Header: tagsHeader(v.tagKey.Load(), failed), Data: buf})
	}
	if probed {
		v.probesEnded(attempts) // only now, so that the next claim follows the report
	}
}

var errOutboxFull = errors.New("the outbox is full")

// post queues a message without blocking. If the outbox is full, the message
// is dropped and counted.
func (v *View) post(msg *nats.Msg) error {
	select {
	case v.outbox <- msg:
		return nil
	default:
		v.metrics.dropped.Inc()
		return errOutboxFull
	}
}

// announce posts a notice that the fleet can afford to miss.
func (v *View) announce(subject string, notice any) {
	if msg, err := noticeFormat.Encode(subject, notice); err == nil {
		_ = v.post(msg)
	}
}

func (v *View) send(ctx context.Context) {
	for ctx.Err() == nil || len(v.outbox) > 0 {
		select {
		case msg := <-v.outbox:
			if v.deps.Bus.Conn.PublishMsg(msg) != nil {
				v.metrics.dropped.Inc()
			}
		case <-ctx.Done():
		}
	}
}

// pause tells the fleet that a provider wants to be left alone; a For of zero
// lifts it. It is not stored: a process that misses it is told by the provider.
type pause struct {
	health.Key
	For    time.Duration `json:"for"`
	Source string        `json:"source"`
}

func (v *View) throttled(a *Attempt) {
	p := pause{Key: a.Permit.Key, For: min(a.RetryAfter, maxPause), Source: v.deps.ID}
	if p.For <= 0 {
		p.For = defaultPause
	}
	if !a.OwnCredentials {
		p.Key = p.Whole()
	}
	if v.applyPause(p) {
		v.announce(subjectPauses, p)
	}
}

func (v *View) onPause(msg *nats.Msg) {
	var p pause
	if noticeFormat.Decode(msg.Header, msg.Data, &p) == nil && checkKey(p.Key) == nil && p.Source != v.deps.ID {
		v.applyPause(p)
	}
}

// applyPause reports whether the pause ends more than pauseStep after the one
// already known, and so is worth announcing.
func (v *View) applyPause(p pause) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	r, until := v.replicaOf(p.Key), time.Now().Add(p.For)
	extends := until.Sub(r.pausedUntil) > pauseStep
	if p.For == 0 {
		r.pausedUntil = time.Time{}
	} else if until.After(r.pausedUntil) {
		r.pausedUntil = until
	}
	return extends
}
