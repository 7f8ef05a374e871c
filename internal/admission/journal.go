package admission

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/node"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/lanes"
)

const (
	// episodeGap is the time without shedding that ends an episode.
	episodeGap = 5 * time.Second

	// The SLO is missed while under sloShare of at least sloSample requests
	// are inside it. The alert follows once that has held, or not, for sloHold.
	sloShare  = 0.99
	sloSample = 100
	sloHold   = 30 * time.Second
	// sloKey names the condition, and marks it in the state bucket so that an
	// ingest started later can end it.
	sloKey = "slo"

	// maxUnwritten is over an hour of the shortest episodes, while NATS is away.
	maxUnwritten = 2048
)

// journal turns a door's summaries into audit records and alerts. The note
// methods and close are for one goroutine; run does the writing in another.
type journal struct {
	env       *node.Env
	unwritten chan func(context.Context) error
	current   func(context.Context) error // what run was writing when it stopped

	episode tally // lastShed is zero between episodes

	slo condition.Tracker
	// sloInherited tells noteSLO that run has found the mark of an earlier ingest.
	sloInherited atomic.Bool
}

func newJournal(env *node.Env) *journal {
	return &journal{env: env, unwritten: make(chan func(context.Context) error, maxUnwritten)}
}

func (j *journal) run(ctx context.Context) {
	_ = bus.Persist(ctx, func(ctx context.Context) error { // fails only when ctx ends
		_, err := j.env.Bus.State.Get(ctx, sloKey)
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			return nil
		}
		if err == nil {
			j.sloInherited.Store(true)
		}
		return err
	})
	for {
		select {
		case <-ctx.Done():
			return
		case write := <-j.unwritten:
			if err := write(ctx); ctx.Err() != nil {
				j.current = write
				return
			} else if err != nil {
				j.env.Log.Error("an admission record was lost", "err", err)
			}
		}
	}
}

// close ends the episode and gives what is unwritten one last try. Run must
// have returned.
func (j *journal) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), bus.AttemptTimeout)
	defer cancel()
	j.endEpisode()
	close(j.unwritten)
	var err error
	if j.current != nil {
		err = j.current(ctx)
	}
	for write := range j.unwritten {
		err = errors.Join(err, write(ctx))
	}
	if err != nil {
		j.env.Log.Warn("admission records were lost at shutdown", "err", err)
	}
}

func (j *journal) write(write func(context.Context) error) {
	select {
	case j.unwritten <- write:
	default:
		j.env.Log.Error("an admission record was lost: too many are waiting for NATS")
	}
}

func (j *journal) noteShedding(now time.Time, latest tally) {
	shed, ongoing := !latest.lastShed.IsZero(), !j.episode.lastShed.IsZero()
	if !shed {
		if ongoing && now.Sub(j.episode.lastShed) >= episodeGap {
			j.endEpisode()
		}
		return
	}
	if !ongoing {
		j.episode.firstShed = latest.firstShed
		j.env.Log.Warn("shedding load")
		j.record(records.TypeSheddingStarted, latest.firstShed, records.Shedding{})
	}
	j.episode.add(latest)
	j.episode.lastShed = latest.lastShed
}

func (j *journal) endEpisode() {
	if j.episode.lastShed.IsZero() {
		return
	}
	lasted := j.episode.lastShed.Sub(j.episode.firstShed)
	ended := records.Shedding{DurationMS: lasted.Milliseconds(), Shed: byClass(j.episode.Shed), Admitted: byClass(j.episode.Admitted)}
	j.env.Log.Info("no longer shedding load", "lasted", lasted)
	j.record(records.TypeSheddingEnded, j.episode.lastShed, ended)
	j.episode = tally{}
}

func (j *journal) record(recordType string, at time.Time, e records.Shedding) {
	e.Process, e.Since = j.env.ID, j.episode.firstShed.UTC()
	id := fmt.Sprintf("%s/%s/%d", recordType, e.Process, e.Since.UnixNano())
	j.write(func(ctx context.Context) error { return j.env.Bus.Record(ctx, id, recordType, at, e) })
}

func byClass(counts [lanes.Classes]int) map[lanes.Class]int {
	named := make(map[lanes.Class]int, len(counts))
	for c, n := range counts {
		named[lanes.Class(c)] = n
	}
	return named
}

// noteSLO judges the whole fleet, so every door raises the same condition.
func (j *journal) noteSLO(now time.Time, stats Stats) {
	if j.sloInherited.Swap(false) {
		j.slo.Firing = true
	}
	missed := stats.Finished >= sloSample && stats.InsideSLO < sloShare
	since, changed := j.slo.Observe(now, missed, sloHold)
	if !changed {
		return
	}
	c := records.Condition{Key: sloKey, Firing: missed, Since: since.UTC(), Summary: "Verifications are inside the SLO again"}
	if missed {
		c.Summary = fmt.Sprintf("Only %.1f%% of admitted verifications are inside the SLO of %g ms (P99 %g ms, %g ms without the providers)",
			100*stats.InsideSLO, stats.SLOMS, stats.P99MS, stats.OwnP99MS)
		c.Meanwhile = "Verdicts are slower, and the lower classes are refused sooner"
	}
	j.write(func(ctx context.Context) error { return j.raise(ctx, c) })
}

// raise keeps the mark for as long as the alert may be firing.
func (j *journal) raise(ctx context.Context, c records.Condition) error {
	state := j.env.Bus.State
	if !c.Firing {
		if err := j.env.Bus.Raise(ctx, c); err != nil {
			return err
		}
		return bus.Persist(ctx, func(ctx context.Context) error { return state.Delete(ctx, sloKey) })
	}
	err := bus.Persist(ctx, func(ctx context.Context) error {
		_, err := state.PutString(ctx, sloKey, "missed")
		return err
	})
	if err != nil {
		return err
	}
	return j.env.Bus.Raise(ctx, c)
}
