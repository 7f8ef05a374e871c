package ingest

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/tune"
	"github.com/fuseline/fuseline/internal/version"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const (
	// A tenant's account imports each subject from fuseline.from.TENANT.VERB,
	// which is how we know whose connection a request came on.
	accountPrefix = "fuseline.from."

	// Each subject has two queues of this length: the client's, then arrivals.
	maxPendingRequests = 8192
	maxPendingBytes    = 64 << 20
)

// arrival is a NATS request with the time at which it came. The client's own
// queue keeps no times, so a flood could hide a second of waiting there.
type arrival struct {
	at               time.Time
	account, replyTo string
	header           nats.Header
	body             []byte
}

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
	for _, op := range s.operations {
		if op.subject == "" {
			continue
		}
		op.arrivals = make(chan arrival, maxPendingRequests)
		s.taking.Go(func() { s.takeArrivals(op) })
		direct := micro.HandlerFunc(func(r micro.Request) {
			s.arrive(op, arrival{time.Now(), "", r.Reply(), nats.Header(r.Headers()), r.Data()})
		})
		err := s.micro.AddEndpoint(op.name, direct, micro.WithEndpointSubject(op.subject),
			micro.WithEndpointPendingLimits(maxPendingRequests, maxPendingBytes))
		if err != nil {
			return fmt.Errorf("serve %s: %w", op.subject, err)
		}
		imported := accountPrefix + "*." + strings.TrimPrefix(op.subject, "fuseline.")
		sub, err := conn.QueueSubscribe(imported, micro.DefaultQueueGroup, func(msg *nats.Msg) {
			account, _, _ := strings.Cut(strings.TrimPrefix(msg.Subject, accountPrefix), ".")
			s.arrive(op, arrival{time.Now(), account, msg.Reply, msg.Header, msg.Data})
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

func (s *Service) arrive(op *operation, a arrival) {
	// Keep only enough of an oversized body to refuse it, so that the queue stays small.
	if len(a.body) > streams.MaxRequestBytes {
		a.body = bytes.Clone(a.body[:streams.MaxRequestBytes+1])
	}
	select {
	case op.arrivals <- a:
	case <-s.stopTaking:
	}
}

func (s *Service) takeArrivals(op *operation) {
	for {
		select {
		case a := <-op.arrivals:
			s.takeNATS(op, a)
		case <-s.stopTaking:
			for len(op.arrivals) > 0 {
				s.takeNATS(op, <-op.arrivals)
			}
			return
		}
	}
}

// takeNATS starts a goroutine only for a request that is admitted, so that a flood of
// refused requests starts none.
func (s *Service) takeNATS(op *operation, in arrival) {
	replyTo := in.replyTo
	if strings.HasPrefix(replyTo, "fl.") || strings.HasPrefix(replyTo, "$") || strings.HasPrefix(replyTo, "fuseline.") {
		return // a caller must not be able to make us publish on an internal subject
	}
	r := &request{received: in.at, body: in.body, account: in.account, secret: wire.Bearer(authorization(in.header))}
	do, problem := s.begin(op, r)
	if problem != nil {
		s.replyNATS(op, r, replyTo, answer{}, problem)
		return
	}
	go func() {
		defer s.end()
		tune.GrowStack()
		a, problem := s.execute(context.Background(), op, do)
		s.replyNATS(op, r, replyTo, a, problem)
	}()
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

func (s *Service) replyNATS(op *operation, r *request, replyTo string, a answer, problem *streams.Problem) {
	s.metrics.count(op, r, a, problem)
	if replyTo == "" {
		return
	}
	msg := &nats.Msg{Subject: replyTo, Data: a.body}
	if problem != nil {
		msg.Data = wire.ProblemBody(problem)
		msg.Header = nats.Header{micro.ErrorHeader: {problem.Code}, micro.ErrorCodeHeader: {strconv.Itoa(problem.Status)}}
		if after := wire.RetryAfter(problem); after != "" {
			msg.Header.Set("Retry-After", after)
		}
	}
	if err := s.Bus.Conn.PublishMsg(msg); err != nil {
		s.Log.Debug("a reply was not sent", "operation", op.name, "err", err)
	}
}
