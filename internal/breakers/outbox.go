package breakers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/health"
)

const (
	// Outcomes share a message for shareFor, or until it has maxShared of them.
	shareFor  = 5 * time.Millisecond
	maxShared = 64
)

// unsentReport is the outcome message that attempts are being added to.
type unsentReport struct {
	mu           sync.Mutex
	timer        *time.Timer
	active       int
	count        int
	observations []byte
	failed       []Attempt
}

// Report sends attempts to the outcome stream, and never blocks. They share a
// message with others for up to shareFor, unless one is a probe. Active is the
// number of verifications in flight in this process.
//
// Reports are not confirmed. One that is lost makes a breaker open a few calls
// later, or a probe's lease run out.
func (v *View) Report(active int, attempts ...Attempt) {
	for i := range attempts {
		if a := &attempts[i]; a.Permit.Allowed && a.result() == Throttled {
			v.throttled(a)
		}
	}
	probed := slices.ContainsFunc(attempts, func(a Attempt) bool { return a.Permit.Allowed && a.Permit.Lease != 0 })

	u := &v.unsent
	u.mu.Lock()
	if probed {
		v.postReport()
	}
	first := u.count == 0
	u.add(active, attempts)
	switch {
	case probed || u.count >= maxShared:
		v.postReport()
	case !first || u.count == 0:
	case u.timer == nil:
		u.timer = time.AfterFunc(shareFor, v.flushReport)
	default:
		u.timer.Reset(shareFor)
	}
	u.mu.Unlock()
	if probed {
		v.probesEnded(attempts) // only now, so that the next claim follows the report
	}
}

func (u *unsentReport) add(active int, attempts []Attempt) {
	for _, a := range attempts {
		o := a.observation()
		if !a.Permit.Allowed || o.Result == health.Inconclusive && o.Lease == 0 && o.refused == 0 && !o.badRequest {
			continue
		}
		u.active, u.count, u.observations = active, u.count+1, appendObservation(u.observations, o)
		if o.Result == health.Failed {
			u.failed = append(u.failed, a)
		}
	}
}

func (v *View) flushReport() {
	v.unsent.mu.Lock()
	defer v.unsent.mu.Unlock()
	v.postReport()
}

// postReport moves the unsent report to the outbox. It needs that report's lock.
func (v *View) postReport() {
	u := &v.unsent
	if u.count == 0 {
		return
	}
	data := append(appendReportHead(make([]byte, 0, 32+len(u.observations)), v.deps.ID, u.active), u.observations...)
	_ = v.post(&nats.Msg{Subject: subjectReports, Header: tagsHeader(v.tagKey.Load(), u.failed), Data: data})
	u.count, u.observations, u.failed = 0, u.observations[:0], nil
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
	publish := func(msg *nats.Msg) {
		if v.deps.Bus.Conn.PublishMsg(msg) != nil {
			v.metrics.dropped.Inc()
		}
	}
	for {
		select {
		case msg := <-v.outbox:
			publish(msg)
		case <-ctx.Done():
			v.flushReport()
			for len(v.outbox) > 0 {
				publish(<-v.outbox)
			}
			return
		}
	}
}
