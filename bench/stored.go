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
	flood := func(r *rig.Rig) load.Stats {
		return b.send(r, b.fastWarmUp(), b.at(10, b.step)).Phase(1).After(b.pause(time.Second)).Stats()
	}
	r := b.start(setup)
	empty := flood(r)
	b.note("empty: P99 %s at 10×, goodput %.0f a second, resident %.0f MB", ms(empty.P99), empty.Goodput, b.residentMB(r))

	var resident []float64
	for _, count := range sizes {
		what := func(figure string) string { return fmt.Sprintf("%d verdicts, %s", count, figure) }
		setup.Archive = archiveOf(count)
		r := b.start(setup)
		b.judge(what("bytes of disk each"), ratio(b.metric(r, "fuseline_history_disk_bytes ")/float64(count)), under(ratio(400)))
		b.timeHistory(r, count, what)
		full := flood(r)
		b.judge(what("P99 at 10× over an empty store's"), ratio(over(full.P99, empty.P99)), atMost(ratio(1.1))).
			beside("%s, goodput %.0f a second", ms(full.P99), full.Goodput)
		resident = append(resident, b.residentMB(r))
		b.judge(what("MB resident after the flood"), ratio(resident[len(resident)-1]), under(ratio(400)))
		took, err := r.Restart(b.ctx, false)
		must(err)
		b.judge(what("ready after kill -9"), seconds(took), atMost(seconds(5*time.Second)))
	}
	b.judge("resident memory, the most over the least", ratio(slices.Max(resident)/slices.Min(resident)), atMost(ratio(1.2)))
}

func (b *bench) residentMB(r *rig.Rig) float64 { return b.resident(r) * (1 << 20) / 1e6 }

// timeHistory asks about stored verdicts at random, first alone and then beside half load.
// There the generator and the simulator take much of the CPU, so those times are only shown.
func (b *bench) timeHistory(r *rig.Rig, count int, what func(string) string) {
	half := b.at(0.5, b.step)
	var warmUp, alone, loaded historyTimes
	must(warmUp.take(b.ctx, r, count, b.pause(3*time.Second)))
	must(alone.take(b.ctx, r, count, half.For))
	half.Begin = func() error { return loaded.take(b.ctx, r, count, half.For-time.Second/10) }
	b.send(r, b.fastWarmUp(), half)
	judge := func(question string, alone, loaded []time.Duration) {
		b.judge(what("P99 of a "+question), ms(load.Percentile(alone, 99)), under(ms(5*time.Millisecond))).
			beside("median %s of %d; at half load, median %s and P99 %s", ms(load.Percentile(alone, 50)), len(alone),
				ms(load.Percentile(loaded, 50)), ms(load.Percentile(loaded, 99)))
	}
	judge("look-up by id", alone.lookUps, loaded.lookUps)
	judge("search by number", alone.searches, loaded.searches)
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
