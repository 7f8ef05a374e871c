package jobs

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
)

// Label is what a page is chosen by, without reading the jobs: see ReadPage.
type Label struct {
	// Tags are what a Query matches. Runners keep each distinct list once, so they
	// must have few values. They must be on one line, and free of personal data.
	Tags []string
	// First puts a job before all that lack it. Since orders each part, and never changes.
	First bool
	Since time.Time
}

// Labeler gives the label of a job's state, or false for a job that no page has.
type Labeler func(state []byte) (_ Label, listed bool)

// LabelWith has the runners of a kind keep each job's label beside its due time. They
// then read whole jobs and not only their headers, so whichever release wrote a job,
// it has its label. The package that owns the kind calls it before any runner runs.
func (s *Store) LabelWith(kind string, l Labeler) { s.kindStream(kind).labeler = l }

// label is a Label as it is kept.
type label struct {
	tags  nameList
	since int64 // Unix nanoseconds
	first bool
	// moved is the revision at which first changed, or zero if it was not seen to.
	moved uint64
}

// of labels a stored message. It gives nil for one that is not listed.
func (l Labeler) of(m bus.Message) *label {
	if l == nil || isTombstone(m.Header) {
		return nil
	}
	_, state, _ := bytes.Cut(m.Data, []byte{'\n'})
	return l.ofState(state)
}

func (l Labeler) ofState(state []byte) *label {
	given, listed := l(state)
	if !listed {
		return nil
	}
	return &label{tags: nameListOf(given.Tags...), since: given.Since.UnixNano(), first: given.First}
}

// relabel takes in the label of the entry's next message in the stream.
func (e *entry) relabel(next *label, revision uint64) {
	if e.label != nil && next != nil {
		if next.moved = e.label.moved; next.first != e.label.first {
			next.moved = revision
		}
	}
	e.label = next
}

const (
	// The runners are asked on pagesSubject, with the kind, for a selection.
	pagesSubject = "fl.pages."
	// catchUpTimeout is how long a runner that lags puts off its answer.
	catchUpTimeout = 250 * time.Millisecond
)

var pagesFormat = bus.Format{Name: "page of jobs", Newest: 1}

// answerPages makes selections for any process that asks. Every runner answers and
// the first counts, so one that is frozen or still loading delays nobody.
func (w *worker) answerPages(ctx context.Context) (*nats.Subscription, error) {
	return w.store.bus.Conn.Subscribe(pagesSubject+w.kind, func(question *nats.Msg) {
		var q Query
		if pagesFormat.Decode(question.Header, question.Data, &q) != nil || !w.catchUp(ctx) {
			return
		}
		if answer, err := pagesFormat.Encode(question.Reply, w.index.choose(q)); err == nil {
			_ = question.RespondMsg(answer) // the asker has a timeout
		}
	})
}

// catchUp waits for the index to have what is stored by now, so that whoever made a
// job finds it. It reports false if the index has yet to be loaded.
func (w *worker) catchUp(ctx context.Context) bool {
	const poll = 2 * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	for loaded, _ := w.index.progress(); !loaded; loaded, _ = w.index.progress() {
		if !bus.Pause(ctx, poll) {
			return false
		}
	}
	ctx, cancel = context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	stream, err := w.store.bus.JS.Stream(ctx, streamName(w.kind))
	for err == nil {
		_, newest := w.index.progress()
		if newest >= stream.CachedInfo().State.LastSeq {
			break
		}
		// The last message may be a tombstone that expired unseen, which is ErrNotFound.
		if _, err = w.store.bus.Next(ctx, streamName(w.kind), ">", newest); !errors.Is(err, bus.ErrNotFound) {
			bus.Pause(ctx, poll)
		}
	}
	return true
}

func (x *index) progress() (loaded bool, newest uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.loaded, x.newest
}

func (x *index) choose(q Query) selection {
	x.mu.Lock()
	defer x.mu.Unlock()
	return q.choose(x.newest, func(yield func(address, *label) bool) {
		for _, queue := range x.queues {
			for _, e := range queue.entries {
				if e.label != nil && !yield(address{queue.token, e.key}, e.label) {
					return
				}
			}
		}
	})
}

// askRunners reports false if none that keeps labels answers.
func (s *Store) askRunners(ctx context.Context, kind string, q Query) (chosen selection, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	question, err := pagesFormat.Encode(pagesSubject+kind, q)
	if err != nil {
		return chosen, false
	}
	reply, err := s.bus.Conn.RequestMsgWithContext(ctx, question)
	return chosen, err == nil && pagesFormat.Decode(reply.Header, reply.Data, &chosen) == nil
}

// scanLabels does without the runners, by reading every job. It also gives the newest
// revision that it read. One scan runs at a time, which bounds the memory that they take.
func (s *Store) scanLabels(ctx context.Context, kind string) (labels map[address]*label, newest uint64, _ error) {
	stream := s.kindStream(kind)
	select {
	case stream.scanning <- struct{}{}:
		defer func() { <-stream.scanning }()
	case <-ctx.Done():
		return nil, 0, ctx.Err()
	}
	labels = map[address]*label{}
	err := s.scan(ctx, kind, func(m bus.Message) {
		a := parseAddress(kind, m.Subject)
		if newest, labels[a] = m.Seq, stream.labeler.of(m); labels[a] == nil {
			delete(labels, a)
		}
	})
	return labels, newest, err
}
