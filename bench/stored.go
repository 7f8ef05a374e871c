package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
)

// fillArchives makes one of each size, unless -archives has it already.
func (b *bench) fillArchives(sizes []int) (archiveOf func(count int) string, cleanUp func()) {
	folder, cleanUp := b.archives, func() {}
	if folder == "" {
		var err error
		folder, err = os.MkdirTemp("", "fuseline-archives-")
		must(err)
		cleanUp = func() { _ = os.RemoveAll(folder) } // it is a temporary directory anyway
	}
	archiveOf = func(count int) string { return filepath.Join(folder, strconv.Itoa(count)) }
	for _, count := range sizes {
		if err := rig.FillArchive(b.ctx, archiveOf(count), count); err != nil {
			cleanUp()
			must(err)
		}
	}
	return archiveOf, cleanUp
}

// stored sets archives of each size beside an empty one.
func (b *bench) stored() {
	sizes := each(b.verdicts, 2_000_000, 20_000_000)
	archiveOf, cleanUp := b.fillArchives(sizes)
	defer cleanUp()
	setup := b.setup(fastSeats, fast)
	r := b.start(setup)
	// As long as timeHistory takes, and with its load. Each flood then meets a heap that has grown,
	// and as many trims of the verdict stream, which begin 40 s after a start.
	time.Sleep(b.pause(firstQuestions) + b.step)
	b.send(r, b.fastWarmUp(), b.at(0.5, b.step))
	empty, peakMB := b.longFlood(r)
	b.note("empty: P99 %s at 10×, goodput %.0f a second, a peak of %.0f MB resident", ms(empty.P99), empty.Goodput, peakMB)
	b.judge("empty, requests that failed in the flood", empty.Failed, atMost(0))

	var resident []float64
	for _, count := range sizes {
		what := func(figure string) string { return fmt.Sprintf("%d verdicts, %s", count, figure) }
		setup.Archive = archiveOf(count)
		r := b.start(setup)
		b.judge(what("bytes of disk each"), ratio(b.metric(r, "fuseline_history_disk_bytes ")/float64(count)), under(ratio(400)))
		b.timeHistory(r, count, what)
		full, peakMB := b.longFlood(r)
		b.judge(what("P99 at 10× over an empty store's"), ratio(over(full.P99, empty.P99)), atMost(ratio(1.1))).
			beside("%s, goodput %.0f a second", ms(full.P99), full.Goodput)
		b.judge(what("requests that failed in the flood"), full.Failed, atMost(0))
		resident = append(resident, peakMB)
		b.judge(what("peak MB resident in the flood"), ratio(peakMB), under(ratio(400)))
		took, err := r.Restart(b.ctx, false)
		must(err)
		b.judge(what("ready after kill -9"), seconds(took), atMost(seconds(5*time.Second)))
	}
	b.judge("resident memory, the most over the least", ratio(slices.Max(resident)/slices.Min(resident)), atMost(ratio(1.2)))
}

// longFlood lasts until the verdict stream's window is full and the archive has flushed and
// compacted. A shorter one shows less memory, and a P99 that is mostly noise.
func (b *bench) longFlood(r *rig.Rig) (_ load.Stats, peakMB float64) {
	flood := b.at(10, b.length(time.Minute))
	flood.Begin = func() error {
		for end := time.Now().Add(flood.For); time.Now().Before(end); time.Sleep(b.pause(time.Second)) {
			mib, err := r.ResidentMiB(b.ctx)
			if err != nil {
				return err
			}
			peakMB = max(peakMB, mib*mbInMiB)
		}
		return nil
	}
	stats := b.send(r, b.fastWarmUp(), flood).Phase(1).After(b.pause(time.Second)).Stats()
	return stats, peakMB
}

const firstQuestions = 10 * time.Second

const mbInMiB = (1 << 20) / 1e6

func (b *bench) residentMB(r *rig.Rig) float64 { return b.resident(r) * mbInMiB }

// timeHistory asks about stored verdicts at random, first alone and then beside half load.
// There the generator and the simulator take much of the CPU, so those times are only shown.
// So are those of the first seconds, in which the heap grows and most searches wait for new pages.
func (b *bench) timeHistory(r *rig.Rig, count int, what func(string) string) {
	half := b.at(0.5, b.step)
	var first, alone, loaded historyTimes
	must(first.take(b.ctx, r, count, b.pause(firstQuestions)))
	must(alone.take(b.ctx, r, count, half.For))
	half.Begin = func() error { return loaded.take(b.ctx, r, count, half.For-time.Second/10) }
	b.send(r, b.fastWarmUp(), half)
	judge := func(question string, first, alone, loaded []time.Duration) {
		b.judge(what("P99 of a "+question), ms(load.Percentile(alone, 99)), under(ms(5*time.Millisecond))).
			beside("median %s of %d; P99 %s just after the start; at half load, median %s and P99 %s", ms(load.Percentile(alone, 50)), len(alone),
				ms(load.Percentile(first, 99)), ms(load.Percentile(loaded, 50)), ms(load.Percentile(loaded, 99)))
	}
	judge("look-up by id", first.lookUps, alone.lookUps, loaded.lookUps)
	judge("search by number", first.searches, alone.searches, loaded.searches)
}

type historyTimes struct{ lookUps, searches []time.Duration }

// take asks one question at a time.
func (h *historyTimes) take(ctx context.Context, r *rig.Rig, count int, length time.Duration) error {
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(2 * time.Millisecond) {
		lookUp, search, err := r.TimeHistory(ctx, rand.IntN(count))
		if err != nil {
			return err
		}
		h.lookUps, h.searches = append(h.lookUps, lookUp), append(h.searches, search)
	}
	return nil
}
