package admission

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/bus"
)

// maxUnwritten bounds the records kept while NATS is away. Even the
// shortest episodes take over an hour to reach it.
const maxUnwritten = 2048

// recorder turns an ingest's summaries into audit records and alerts. The note
// methods and close are for one goroutine; run does the writing in another.
type recorder struct {
	process   string
	bus       *bus.Bus
	log       *slog.Logger
	unwritten chan func(context.Context) error
	current   func(context.Context) error // what run was writing when it stopped

	// An episode is a stretch of shedding. Its lastShed is zero between episodes.
	episode tally
	// lull is what has happened since the episode's latest summary with any
	// shedding. It joins the episode only if shedding resumes.
	lull tally

	stall stall

	slo condition.Tracker
	// sloInherited tells noteSLO that run has found the mark of an earlier ingest.
	sloInherited atomic.Bool

	quotas          condition.Set
	quotaSeen       map[string]time.Time // when each one's cause was last reported
	quotasInherited atomic.Pointer[condition.Set]
}

func newRecorder(process string, b *bus.Bus, log *slog.Logger) *recorder {
	return &recorder{process: process, bus: b, log: log, quotas: condition.Set{}, quotaSeen: map[string]time.Time{},
		unwritten: make(chan func(context.Context) error, maxUnwritten)}
}

func (r *recorder) run(ctx context.Context) {
	_ = bus.Persist(ctx, r.inheritSLO) // it fails only when ctx ends
	_ = bus.Persist(ctx, r.inheritQuotas)
	for {
		select {
		case <-ctx.Done():
			return
		case write := <-r.unwritten:
			if err := write(ctx); err != nil && ctx.Err() != nil {
				r.current = write
				return
			} else if err != nil {
				r.log.Error("an admission record was lost", "err", err)
			}
		}
	}
}

// close ends the episode and gives what is unwritten one last try. Run must
// have returned.
func (r *recorder) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bus.AttemptTimeout)
	defer cancel()
	r.endEpisode()
	close(r.unwritten)
	var err error
	if r.current != nil {
		err = r.current(ctx)
	}
	for write := range r.unwritten {
		err = errors.Join(err, write(ctx))
	}
	if err != nil {
		r.log.Warn("admission records were lost at shutdown", "err", err)
	}
}

func (r *recorder) write(write func(context.Context) error) {
	select {
	case r.unwritten <- write:
	default:
		r.log.Error("an admission record was lost: too many are waiting for NATS")
	}
}
