package archive

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Pebble's delete only hides a value. It leaves the files when a flush has retired the
// write-ahead log, a compaction has brought the deletion to it, and no reader still
// uses the old table.
const (
	// scrubEvery gathers erasures, since each scrub costs a flush and some rewritten tables.
	scrubEvery = 30 * time.Second
	// Dropped records are cleared this often, or once they are an eighth of their tenant's.
	reclaimEvery = time.Hour
	// The indexes are compacted this often, or once half of their entries are dead.
	indexesEvery = 24 * time.Hour
	// backupGrace is how long a backup may keep erased data in the files before it is stopped.
	backupGrace = 7 * time.Minute

	// scrubSpan is how many places, about a second's worth, share an entry of the queue.
	scrubSpan = 1 << 30
)

var errHeldErasure = errors.New("it ran so long that it kept an erasure waiting: try again")

func (c *change) queueScrub(prefix byte, tenant string, place int64) {
	c.set(append(scrubKey(c.state.Erasures), placeKey(prefix, tenant, place-place%scrubSpan)...), nil)
}

// scrub is the clearing of erased data out of the files, from when its compactions are
// done until the old files have gone.
type scrub struct {
	erasures int64
	done     time.Time
	// lastBackup is the latest that may be reading those files.
	lastBackup int64
	oldFiles   []string
}

func (a *Archive) clearFiles(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(a.closing, cancel)()

	s, tenants, now := a.currentState(), a.currentTenants(), a.options.now()
	since := now.Sub(a.upkeep.compacted).Abs()
	erased := s.Erasures > s.Scrubbed && (a.upkeep.pending == nil || s.Erasures > a.upkeep.pending.erasures)
	due := erased
	for _, t := range tenants {
		due = due || t.Unreclaimed > 0 && (since >= reclaimEvery || t.Unreclaimed >= t.Verifications/8)
	}
	if due && since >= scrubEvery {
		if err := a.compactRecords(ctx, s, tenants, erased); err != nil {
			return err
		}
		a.upkeep.compacted = now
	}
	if err := a.finishScrub(); err != nil {
		return err
	}
	since = time.Duration(nanos(now) - s.IndexesCompacted).Abs()
	if a.upkeep.pending == nil && s.Removed > 0 && (since >= indexesEvery || since >= scrubEvery && s.Removed >= total(tenants)) {
		return a.compactIndexes(ctx, s.Removed, total(tenants))
	}
	return nil
}

// compactRecords clears out every record that was removed by the time of s and tenants.
// That includes the dropped ones, since no index says whether an erased person is among them.
func (a *Archive) compactRecords(ctx context.Context, s state, tenants map[string]tenantState, erased bool) error {
	logs, err := a.filesEnding(".log")
	if err != nil {
		return err
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	for name, t := range tenants {
		if t.Unreclaimed == 0 {
			continue
		}
		if err := a.purge(ctx, span{recordKey(name, 0), recordKey(name, t.Swept)}); err != nil {
			return err
		}
		if t.Noted {
			if err := a.purge(ctx, span{notesKey(name, 0), notesKey(name, t.Swept)}); err != nil {
				return err
			}
		}
		err := a.write(func(c *change) error {
			c.tenant(name).Unreclaimed -= t.Unreclaimed
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !erased {
		return nil
	}
	earlier := a.upkeep.pending
	if earlier == nil {
		earlier = &scrub{erasures: s.Scrubbed}
	}
	if err := a.purgeQueue(ctx, span{scrubKey(earlier.erasures + 1), scrubKey(s.Erasures + 1)}); err != nil {
		return err
	}
	tables, err := a.filesEnding(".sst")
	if err != nil {
		return err
	}
	next := &scrub{erasures: s.Erasures, done: earlier.done, lastBackup: a.backups.latest(), oldFiles: append(logs, tables...)}
	if next.done.IsZero() {
		next.done = a.options.now()
	}
	next.oldFiles = distinct(append(next.oldFiles, earlier.oldFiles...))
	a.upkeep.pending = next
	return nil
}

func (a *Archive) purgeQueue(ctx context.Context, queue span) error {
	for queue.start != nil {
		// In batches, since an open view would keep the old tables.
		var starts [][]byte
		batch := queue
		queue.start = nil
		err := a.read(func(v *view) error {
			return v.scan(batch, func(key, _ []byte) (bool, error) {
				if len(starts) == sweepBatch {
					queue.start = bytes.Clone(key)
					return false, nil
				}
				starts = append(starts, bytes.Clone(key[len(scrubKey(0)):]))
				return true, nil
			})
		})
		if err != nil {
			return err
		}
		for _, start := range starts {
			if err := a.purge(ctx, span{start, withNumber(start[:len(start)-8], lastNumber(start)+scrubSpan)}); err != nil {
				return err
			}
		}
	}
	return nil
}

// purge compacts a span until its deletions have met their values. Compact stops one
// level below where the values were when it began, and Pebble may move them further
// meanwhile. They cannot escape three times, and a needless pass finds nothing to do.
func (a *Archive) purge(ctx context.Context, s span) error {
	for range 3 {
		if err := a.compact(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

// compact treats the span's end as part of it, as Pebble does.
func (a *Archive) compact(ctx context.Context, s span) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return a.use(func() error { return a.db.Compact(ctx, s.start, s.end, true) })
}

func (a *Archive) flush(ctx context.Context) error {
	return a.use(func() error {
		flushed, err := a.db.AsyncFlush()
		if err != nil {
			return err
		}
		select {
		case <-flushed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (a *Archive) filesEnding(suffix string) ([]string, error) {
	names, err := a.folder.FS.List(a.folder.StoreDir())
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, suffix) }), err
}

// finishScrub counts the erasures as scrubbed once each old file is gone or is a live table.
func (a *Archive) finishScrub() error {
	p := a.upkeep.pending
	if p == nil {
		return nil
	}
	live := map[string]bool{}
	err := a.use(func() error {
		if a.options.now().Sub(p.done) >= backupGrace {
			if err := a.backups.stop(errHeldErasure, p.lastBackup); err != nil {
				return err
			}
		}
		levels, err := a.db.SSTables()
		for _, table := range slices.Concat(levels...) {
			live[fmt.Sprintf("%s.sst", table.BackingSSTNum)] = true
		}
		return err
	})
	if err != nil {
		return err
	}
	present, err := a.filesEnding("")
	if err != nil {
		return err
	}
	slices.Sort(present)
	p.oldFiles = slices.DeleteFunc(p.oldFiles, func(name string) bool {
		_, found := slices.BinarySearch(present, name)
		return live[name] || !found
	})
	if len(p.oldFiles) > 0 {
		return nil
	}
	a.upkeep.pending = nil
	return a.write(func(c *change) error {
		c.wrote(c.batch.DeleteRange(scrubKey(c.state.Scrubbed+1), scrubKey(p.erasures+1), nil))
		c.state.Scrubbed = p.erasures
		return nil
	})
}

// compactIndexes gives back the room of dead index entries, which Pebble does by itself
// only while writes go on. It takes a slice at a time, so that Close never waits long.
func (a *Archive) compactIndexes(ctx context.Context, removed, kept int64) error {
	step := int(max(256/(1+(removed+kept)/500_000), 1))
	spans := []span{{[]byte{accountPrefix}, []byte{recordPrefix}}}
	if step < 256 {
		spans = []span{{[]byte{earlyPrefix}, []byte{keyPrefix}}, prefixSpan(scrubPrefix)}
		for _, index := range []byte{accountPrefix, keyPrefix, pairPrefix, phonePrefix} {
			for from := 0; from < 256; from += step {
				s := span{[]byte{index, byte(from)}, []byte{index + 1}}
				if from+step < 256 {
					s.end = []byte{index, byte(from + step)}
				}
				spans = append(spans, s)
			}
		}
	}
	for _, s := range spans {
		if err := a.compact(ctx, s); err != nil {
			return err
		}
	}
	return a.write(func(c *change) error {
		c.state.Removed -= removed
		c.state.IndexesCompacted = nanos(a.options.now())
		return nil
	})
}
