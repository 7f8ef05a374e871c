// Package replay shows what other breaker rules would have done, by running the
// recorded outcome stream through them. It only reads, and changes no breaker.
package replay

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
)

// Routes adds the replay to the operator API. policyHash gives a Result's PolicyHash.
func Routes(mux *admin.Mux, b *bus.Bus, policyHash func() string) {
	s := &server{bus: b, policyHash: policyHash}
	mux.Handle("POST /admin/v1/replay", admin.View, admin.AllTenants, s.serve)
}

type server struct {
	bus        *bus.Bus
	policyHash func() string
	// running allows one replay at a time, since each may read a week of outcomes.
	running sync.Mutex
}

func (s *server) serve(w http.ResponseWriter, r *admin.Request) error {
	var req Request
	if err := r.Decode(&req); err != nil {
		return err
	}
	settings, problem := req.settings()
	if problem != nil {
		return problem
	}
	if !s.running.TryLock() {
		return wire.Unavailable("this process is running another replay")
	}
	defer s.running.Unlock()
	// A week of outcomes takes longer than any other request. It stops if the caller leaves.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	result, err := run(r.Context(), s.bus, settings, req.From, req.To)
	if err != nil {
		return err
	}
	result.PolicyHash = s.policyHash()
	wire.WriteJSON(w, http.StatusOK, result)
	return nil
}

var (
	errEnough   = errors.New("read far enough")
	errReplaced = errors.New("the outcome stream was replaced")
)

// readOutcomes hands over entries until none waits or handle returns errEnough.
func readOutcomes(ctx context.Context, b *bus.Bus, subjects []string, after bus.Position, handle func(bus.Message) error) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	err := b.Follow(reading, bus.Following{
		Stream: bus.StreamOutcomes, Subjects: subjects, After: after, Handle: handle, CaughtUp: stop,
		Replaced: func(*jetstream.StreamInfo) error { return errReplaced },
	})
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	return ctx.Err()
}

func run(ctx context.Context, b *bus.Bus, candidate health.Settings, from, to time.Time) (*Result, error) {
	opening, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	stream, err := b.JS.Stream(opening, bus.StreamOutcomes)
	if err != nil {
		return nil, fmt.Errorf("open the outcome stream: %w", err)
	}
	info := stream.CachedInfo()
	start, err := startingPoint(ctx, b, info, from)
	if err != nil {
		return nil, err
	}
	w := newWhatIf(start.Machine, candidate, from)
	if info.State.FirstSeq > 1 && start.At.After(from) {
		w.note("Outcomes from before " + start.At.Format(time.RFC3339) + " can no longer be replayed.")
	}
	err = readOutcomes(ctx, b, nil, start.Position, func(msg bus.Message) error {
		if msg.Seq > info.State.LastSeq || !to.IsZero() && !msg.Time.Before(to) {
			return errEnough
		}
		e, _ := breakers.DecodeEntry(msg) // a bad entry only moves time on, as it did for the consumer
		return w.apply(msg.Seq, msg.Time.UTC(), e)
	})
	if err != nil {
		return nil, err
	}
	return w.result(), nil
}

// startingPoint gives the latest known state from before the period, or failing
// that the earliest one whose following entries are all still kept.
func startingPoint(ctx context.Context, b *bus.Bus, info *jetstream.StreamInfo, from time.Time) (*breakers.Checkpoint, error) {
	var start *breakers.Checkpoint
	if info.State.FirstSeq <= 1 {
		start = &breakers.Checkpoint{Machine: &health.Machine{}}
	}
	err := readOutcomes(ctx, b, []string{breakers.SubjectCheckpoints}, bus.Position{}, func(msg bus.Message) error {
		s, err := breakers.DecodeCheckpoint(msg.Data)
		usable := err == nil && s.Position.Epoch == bus.Epoch(info) && s.Position.Seq+1 >= info.State.FirstSeq
		switch {
		case !usable:
		case start == nil, s.Position.Seq == 0, s.At.Before(from):
			start = s
		default:
			return errEnough
		}
		return nil
	})
	if err == nil && start == nil {
		return nil, wire.Unavailable("the outcome stream was trimmed and holds no checkpoint to start from yet")
	}
	return start, err
}
