package admission

import (
	"context"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/lanes"
)

// episodeGap is the time without shedding that ends an episode.
const episodeGap = 5 * time.Second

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
