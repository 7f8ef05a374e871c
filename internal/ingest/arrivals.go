package ingest

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

const (
	// maxArrivals is how many requests, other than P0, may wait on each subject.
	maxArrivals = 8192
	// maxRefusals is how many refusals may wait to be sent, at about 100 bytes each.
	maxRefusals = 1 << 19
)

// arrive takes a request from the NATS client's queue. That queue mixes the classes, keeps
// no times, and drops what does not fit, so arrive must never wait, not even to send. A P0
// request starts here, any other joins its operation's queue, and sendRefusals answers the rest.
func (s *Service) arrive(op *operation, account, replyTo string, header nats.Header, body []byte) {
	if strings.HasPrefix(replyTo, "fl.") || strings.HasPrefix(replyTo, "$") || strings.HasPrefix(replyTo, "fuseline.") {
		return // a caller must not be able to make us publish on an internal subject
	}
	// Keep only enough of an oversized body to refuse it, so that the queue stays small.
	if len(body) > streams.MaxRequestBytes {
		body = bytes.Clone(body[:streams.MaxRequestBytes+1])
	}
	r := &request{received: time.Now(), body: body, account: account, replyTo: replyTo, secret: wire.Bearer(authorization(header))}
	problem := s.authenticate(r)
	switch {
	case problem != nil:
	case r.isP0(op):
		problem = s.startNATS(op, r)
	default:
		select {
		case op.arrivals <- r:
		default:
			r.key, problem = nil, queueFull() // with its body unread, it is counted under no class
		}
	}
	if problem == nil {
		return
	}
	s.metrics.count(op, r, answer{}, problem)
	if !s.refusals.add(refusal{replyTo, problem}) {
		s.replyNATS(replyTo, answer{}, problem)
	}
}

// isP0 decodes a body only if that could name p0, so a flood is sorted cheaply.
func (r *request) isP0(op *operation) bool {
	switch {
	case !slices.Contains(r.key.Classes, lanes.P0):
		return false
	case op.alwaysP0:
		return true
	case r.class != lanes.P0 && !bytes.Contains(r.body, []byte(`p0"`)) && !bytes.Contains(r.body, []byte(`\u00`)):
		return false
	}
	var named struct{ Class string }
	_ = json.Unmarshal(wire.TrimBody(r.body), &named) // a bad body is refused wherever it waits
	class, err := lanes.ParseClass(named.Class)
	return err == nil && class == lanes.P0 || named.Class == "" && r.class == lanes.P0
}

// fullQueue has the refusals for a full queue, which name different times to come
// back, so that callers refused together do not return together.
var fullQueue = func() (problems [16]*streams.Problem) {
	for i := range problems {
		p := streams.NewProblem(streams.CodeOverloaded, "too many requests wait to be read")
		p.Layer, p.RetryAfterMS = "queue", int64(500+i*1000/len(problems))
		problems[i] = p
	}
	return problems
}()

func queueFull() *streams.Problem { return fullQueue[rand.IntN(len(fullQueue))] }

func (s *Service) takeArrivals(op *operation) {
	take := func(r *request) {
		if problem := s.startNATS(op, r); problem != nil {
			s.metrics.count(op, r, answer{}, problem)
			s.replyNATS(r.replyTo, answer{}, problem)
		}
	}
	for {
		select {
		case r := <-op.arrivals:
			take(r)
		case <-s.stopTaking:
			for len(op.arrivals) > 0 {
				take(<-op.arrivals)
			}
			return
		}
	}
}

type refusal struct {
	replyTo string
	problem *streams.Problem
}

// refusals is the queue of those that wait to be sent. It is not a channel, because every
// garbage collection would scan the whole of a channel's buffer.
type refusals struct {
	added chan struct{}

	mu      sync.Mutex
	waiting []refusal
}

// add reports whether there was room.
func (q *refusals) add(r refusal) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == maxRefusals/2 { // as many again may have been taken, and not sent yet
		return false
	}
	q.waiting = append(q.waiting, r)
	bus.Notify(q.added)
	return true
}

func (q *refusals) take() (taken []refusal) {
	q.mu.Lock()
	defer q.mu.Unlock()
	taken, q.waiting = q.waiting, nil
	return taken
}

func (s *Service) sendRefusals() {
	for stopping := false; !stopping; {
		select {
		case <-s.refusals.added:
		case <-s.stopTaking:
			stopping = true
		}
		for _, r := range s.refusals.take() {
			s.replyNATS(r.replyTo, answer{}, r.problem)
		}
	}
}
