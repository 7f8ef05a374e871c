package history

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// A question is JSON on one of two subjects that end in its op, and so is its
// answer. A question that is itself at fault gets a streams.Problem. An archivist
// that cannot answer says nothing, so that another's answer is the first.
const (
	subjectOne = "fl.history.one." // a queue group
	subjectAll = "fl.history.all."

	opHas    = "has"
	opGet    = "get"
	opWhole  = "whole"
	opSearch = "search"
	opFeed   = "feed"
	opErased = "erased"

	problemHeader = "Fl-Problem"
)

// maxAnswering bounds the questions that are worked on or waited for at once.
const maxAnswering = 8192

// Answerer is an archivist. An error that is no *streams.Problem leaves the question to another.
type Answerer interface {
	// HasAny must not wait.
	HasAny(keys []string) (bool, error)
	Get(context.Context, Get) (Kept, error)
	Whole(ctx context.Context, key string) (Verification, error)
	Search(context.Context, Search) (Page, error)
	Feed(context.Context, Feed) (Page, error)
	Erased(context.Context, Erasure) (int, error)
	Tally(context.Context, Tally) (verification.History, error)
}

type server struct {
	conn     *nats.Conn
	answerer Answerer
	log      *slog.Logger

	mu        sync.Mutex
	ctx       context.Context
	slots     chan struct{}
	answering sync.WaitGroup
}

// Serve answers the clients' questions until stop is called.
func Serve(conn *nats.Conn, a Answerer, log *slog.Logger) (stop func(), _ error) {
	ctx, cancel := context.WithCancel(context.Background())
	s := &server{conn: conn, answerer: a, log: log, ctx: ctx, slots: make(chan struct{}, maxAnswering)}
	one, errOne := conn.QueueSubscribe(subjectOne+"*", "archivists", s.take)
	all, errAll := conn.Subscribe(subjectAll+"*", s.take)
	stop = func() {
		_, _ = one.Unsubscribe(), all.Unsubscribe() // they fail only if the subscription is gone
		s.mu.Lock()
		cancel()
		s.mu.Unlock()
		s.answering.Wait()
	}
	if err := errors.Join(errOne, errAll); err != nil {
		stop()
		return nil, fmt.Errorf("subscribe to questions about history: %w", err)
	}
	return stop, nil
}

func (s *server) take(msg *nats.Msg) {
	switch msg.Subject[strings.LastIndexByte(msg.Subject, '.')+1:] {
	case opHas:
		answer(s, msg, func(_ context.Context, keys []string) (bool, error) { return s.answerer.HasAny(keys) })
	case opGet:
		s.start(func() { answer(s, msg, s.answerer.Get) })
	case opWhole:
		s.start(func() { answer(s, msg, s.answerer.Whole) })
	case opSearch:
		s.start(func() { answer(s, msg, s.answerer.Search) })
	case opFeed:
		s.start(func() { answer(s, msg, s.answerer.Feed) })
	case opTally:
		s.start(func() { answer(s, msg, s.answerer.Tally) })
	case opErased:
		s.start(func() { answer(s, msg, s.answerer.Erased) })
	}
}

func (s *server) start(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return
	}
	select {
	case s.slots <- struct{}{}:
		s.answering.Go(func() {
			defer func() { <-s.slots }()
			do()
		})
	default:
	}
}

func answer[Question, Answer any](s *server, msg *nats.Msg, find func(context.Context, Question) (Answer, error)) {
	var question Question
	var found Answer
	err := unmarshal(msg.Data, &question)
	if err == nil {
		found, err = find(s.ctx, question)
	}
	reply := &nats.Msg{Subject: msg.Reply}
	if problem, ok := errors.AsType[*streams.Problem](err); ok {
		reply.Header, reply.Data, err = nats.Header{problemHeader: {problem.Code}}, wire.ProblemBody(problem), nil
	} else if err == nil {
		reply.Data, err = wire.Relay(found)
	}
	if err == nil {
		err = s.conn.PublishMsg(reply)
	}
	if err != nil {
		s.log.Debug("a question about history was not answered", "subject", msg.Subject, "err", err)
	}
}

func unmarshal(data []byte, v any) error {
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("decode %T: %w", v, err)
	}
	return nil
}
