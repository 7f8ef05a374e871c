package admission

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/lanes"
)

const (
	// episodeGap is the time without shedding that ends an episode.
	episodeGap = 5 * time.Second

	// The SLO is missed while under SLOTarget of at least sloMinRequests
	// requests are inside it. The alert starts when it has been missed for
	// sloHold, and ends when it has been met for as long.
	sloMinRequests = 100
	sloHold        = 30 * time.Second
	// sloKey names the condition, and marks it in the state bucket so that an
	// ingest started later can end it.
	sloKey = "slo"
	// quotaMarks begins the marks of the alerts about quotas.
	quotaMarks = "quota."

	// maxUnwritten bounds the records kept while NATS is away. Even the
	// shortest episodes take over an hour to reach it.
	maxUnwritten = 2048
)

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
	_ = bus.Persist(ctx, func(ctx context.Context) error { // fails only when ctx ends
		_, err := r.bus.State.Get(ctx, sloKey)
		if errors.Is(err, jetstream.ErrKeyNotFound) {
			return nil
		}
		if err == nil {
			r.sloInherited.Store(true)
		}
		return err
	})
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

func (r *recorder) noteShedding(now time.Time, latest tally) {
	shed, ongoing := !latest.lastShed.IsZero(), !r.episode.lastShed.IsZero()
	switch {
	case shed:
		if !ongoing {
			r.episode.firstShed = latest.firstShed
			r.log.Warn("shedding load")
			r.record(records.TypeSheddingStarted, latest.firstShed, records.Shedding{})
		}
		r.episode.add(r.lull)
		r.episode.add(latest)
		r.episode.lastShed, r.lull = latest.lastShed, tally{}
	case ongoing && now.Sub(r.episode.lastShed) >= episodeGap:
		r.endEpisode()
	case ongoing:
		r.lull.add(latest)
	}
}

func (r *recorder) endEpisode() {
	if r.episode.lastShed.IsZero() {
		return
	}
	lasted := r.episode.lastShed.Sub(r.episode.firstShed)
	ended := records.Shedding{DurationMS: lasted.Milliseconds(), Shed: byClass(r.episode.Shed), Admitted: byClass(r.episode.Admitted)}
	r.log.Info("no longer shedding load", "lasted", lasted)
	r.record(records.TypeSheddingEnded, r.episode.lastShed, ended)
	r.episode, r.lull = tally{}, tally{}
}

func (r *recorder) record(recordType string, at time.Time, e records.Shedding) {
	e.Process, e.Since = r.process, r.episode.firstShed.UTC()
	id := fmt.Sprintf("%s/%s/%d", recordType, e.Process, e.Since.UnixNano())
	r.write(func(ctx context.Context) error { return r.bus.Record(ctx, id, recordType, at, e) })
}

func byClass(counts [lanes.Classes]int) map[lanes.Class]int {
	named := make(map[lanes.Class]int, len(counts))
	for c, n := range counts {
		named[lanes.Class(c)] = n
	}
	return named
}

// noteSLO judges the whole fleet, so every ingest raises the same condition.
func (r *recorder) noteSLO(now time.Time, stats Stats) {
	if r.sloInherited.Swap(false) {
		r.slo.Firing = true
	}
	missed := stats.Finished >= sloMinRequests && stats.InsideSLO < SLOTarget
	since, changed := r.slo.Observe(now, missed, sloHold)
	if !changed {
		return
	}
	c := records.Condition{Key: sloKey, Firing: missed, Since: since.UTC(), Summary: "Verifications are inside the SLO again"}
	if missed {
		c.Summary = fmt.Sprintf("Only %.1f%% of admitted verifications are inside the SLO of %g ms (P99 %g ms, %g ms without the providers)",
			100*stats.InsideSLO, stats.SLOMS, stats.P99MS, stats.OwnP99MS)
		c.Meanwhile = "Verdicts are slower, and the lower classes are refused sooner"
	}
	r.write(func(ctx context.Context) error { return r.raise(ctx, sloKey, c) })
}

// noteQuotas judges what the fusers report, so every ingest raises the same conditions.
func (r *recorder) noteQuotas(now time.Time, quotas []Quota) {
	if inherited := r.quotasInherited.Swap(nil); inherited != nil {
		for key, c := range *inherited {
			r.quotas[key], r.quotaSeen[key] = c, now
		}
	}
	firing := quotaConditions(now, quotas)
	for key := range firing {
		r.quotaSeen[key] = now
	}
	maps.DeleteFunc(r.quotaSeen, func(_ string, seen time.Time) bool { return now.Sub(seen) >= quotaHold })
	for key, raised := range r.quotas {
		if _, held := r.quotaSeen[key]; held {
			firing[key] = raised
		}
	}
	for _, c := range r.quotas.ChangesTo(firing) {
		if c.Firing {
			r.log.Warn("a provider is throttling us", "summary", c.Summary)
		}
		r.write(func(ctx context.Context) error { return r.raise(ctx, quotaMarks+c.Key, c) })
	}
	r.quotas = firing
}

// inheritQuotas finds the alerts that an earlier ingest raised, so that this one can end them.
func (r *recorder) inheritQuotas(ctx context.Context) error {
	marks, err := r.bus.State.Watch(ctx, quotaMarks+"*", jetstream.IgnoreDeletes())
	if err != nil {
		return err
	}
	defer marks.Stop() //nolint:errcheck // the watch also ends with ctx
	inherited := condition.Set{}
	for mark := range marks.Updates() {
		if mark == nil { // that was all of them
			r.quotasInherited.Store(&inherited)
			return nil
		}
		if c := (records.Condition{}); json.Unmarshal(mark.Value(), &c) == nil {
			inherited.Add(c)
		}
	}
	return errors.New("the watch of the alerts' marks ended early")
}

// raise sets a mark in the state bucket before the alert starts and deletes it
// after the alert ends, so that a crash in between never leaves an alert that
// nobody can end.
func (r *recorder) raise(ctx context.Context, mark string, c records.Condition) error {
	state := r.bus.State
	if !c.Firing {
		if err := r.bus.Raise(ctx, c); err != nil {
			return err
		}
		return bus.Persist(ctx, func(ctx context.Context) error { return state.Delete(ctx, mark) })
	}
	value, err := json.Marshal(c)
	if err != nil {
		return err
	}
	err = bus.Persist(ctx, func(ctx context.Context) error {
		_, err := state.Put(ctx, mark, value)
		return err
	})
	if err != nil {
		return err
	}
	return r.bus.Raise(ctx, c)
}
