package ingest

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/version"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const (
	// A tenant's account imports each subject from fuseline.from.TENANT.VERB,
	// which is how we know whose connection a request came on.
	accountPrefix = "fuseline.from."

	// The client's queue for each subscription only has to last while arrive waits for a core.
	maxPendingRequests = 1 << 18
	maxPendingBytes    = 256 << 20
)

func (s *Service) listenNATS() (err error) {
	conn := s.Bus.Conn
	// micro stops a service for good on any asynchronous error of one of its
	// subscriptions, and a flood that fills a queue is such an error. So the error
	// handler that micro installs is replaced by the connection's own again.
	logError := conn.ErrorHandler()
	defer conn.SetErrorHandler(logError)

	s.micro, err = micro.AddService(conn, micro.Config{Name: "fuseline", Version: version.Number, Description: "Phone number trust verdicts"})
	if err != nil {
		return fmt.Errorf("add the NATS service: %w", err)
	}
	s.taking.Go(s.sendRefusals)
	for _, op := range s.operations {
		if op.subject == "" {
			continue
		}
		op.arrivals = make(chan *request, maxArrivals)
		s.taking.Go(func() { s.takeArrivals(op) })
		direct := micro.HandlerFunc(func(r micro.Request) {
			s.arrive(op, "", r.Reply(), nats.Header(r.Headers()), r.Data())
		})
		err := s.micro.AddEndpoint(op.name, direct, micro.WithEndpointSubject(op.subject),
			micro.WithEndpointPendingLimits(maxPendingRequests, maxPendingBytes))
		if err != nil {
			return fmt.Errorf("serve %s: %w", op.subject, err)
		}
		imported := accountPrefix + "*." + strings.TrimPrefix(op.subject, "fuseline.")
		sub, err := conn.QueueSubscribe(imported, micro.DefaultQueueGroup, func(msg *nats.Msg) {
			account, _, _ := strings.Cut(strings.TrimPrefix(msg.Subject, accountPrefix), ".")
			s.arrive(op, account, msg.Reply, msg.Header, msg.Data)
		})
		if err == nil {
			err = sub.SetPendingLimits(maxPendingRequests, maxPendingBytes)
		}
		if err != nil {
			return fmt.Errorf("serve %s: %w", imported, err)
		}
		s.subs = append(s.subs, sub)
	}
	// Wait until the server knows of the subscriptions. If NATS is away, reconnecting subscribes again.
	_ = conn.FlushTimeout(bus.AttemptTimeout)
	return nil
}

// stopNATS leaves the queue group, and still takes the requests already sent to us.
func (s *Service) stopNATS() {
	defer s.taking.Wait()
	defer close(s.stopTaking)
	// These fail only when the connection is gone, and the subscriptions with it.
	_ = s.micro.Stop()
	for _, sub := range s.subs {
		_ = sub.Drain()
	}
	if !s.Bus.Conn.IsConnected() || s.Bus.Conn.FlushTimeout(bus.AttemptTimeout) != nil {
		return
	}
	drained := make(chan struct{})
	if s.Bus.Conn.Barrier(func() { close(drained) }) == nil {
		select {
		case <-drained:
		case <-time.After(bus.AttemptTimeout):
		}
	}
}

// startNATS gives a goroutine only to a request that is admitted, so that a flood of
// refused requests takes none. The caller sends the refusal.
func (s *Service) startNATS(op *operation, r *request) *streams.Problem {
	do, problem := s.begin(op, r)
	if problem != nil {
		return problem
	}
	s.workers.Go(func() {
		defer s.end()
		a, problem := s.execute(context.Background(), op, do)
		s.metrics.count(op, r, a, problem)
		s.replyNATS(r.replyTo, a, problem)
	})
	return nil
}

// authorization ignores the name's case, which NATS keeps and HTTP users do not expect to matter.
func authorization(header nats.Header) string {
	for name, values := range header {
		if strings.EqualFold(name, "Authorization") && len(values) > 0 {
			return values[0]
		}
	}
	return ""
}

// problemHeaders are used again, since a new one is much of what a refusal allocates.
var problemHeaders = sync.Pool{New: func() any { return nats.Header{} }}

func (s *Service) replyNATS(replyTo string, a answer, problem *streams.Problem) {
	if replyTo == "" {
		return
	}
	msg := &nats.Msg{Subject: replyTo, Data: a.body}
	if problem != nil {
		header := problemHeaders.Get().(nats.Header)
		defer problemHeaders.Put(header)
		set := func(name, value string) { header[name] = append(header[name][:0], value) }
		set(micro.ErrorHeader, problem.Code)
		set(micro.ErrorCodeHeader, strconv.Itoa(problem.Status))
		if after := wire.RetryAfter(problem); after != "" {
			set("Retry-After", after)
		} else {
			delete(header, "Retry-After")
		}
		msg.Header, msg.Data = header, wire.ProblemBody(problem)
	}
	if err := s.Bus.Conn.PublishMsg(msg); err != nil {
		s.Log.Debug("a reply was not sent", "err", err)
	}
}
