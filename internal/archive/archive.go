package archive

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/pebbledir"
)

// Options are an archive's settings.
type Options struct {
	Log *slog.Logger
	// Retention is asked at every read and write, so it must be cheap. Nil keeps everything.
	Retention func() Retention

	fs       vfs.FS
	now      func() time.Time
	memTable uint64
	// scanLimit bounds the verifications that one page looks at, or one batch erases.
	scanLimit int
}

func (o Options) withDefaults() Options {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	if o.Retention == nil {
		o.Retention = func() Retention { return Retention{} }
	}
	if o.fs == nil {
		o.fs = vfs.Default
	}
	if o.now == nil {
		o.now = time.Now
	}
	if o.scanLimit == 0 {
		o.scanLimit = 10_000
	}
	return o
}

// Retention says how long verifications are kept after their latest revision.
// A duration of zero is no limit.
type Retention struct {
	Default  time.Duration
	ByTenant map[string]time.Duration
	// MaxVerdicts bounds the verifications of all tenants together. Zero is no bound.
	MaxVerdicts int64
}

// cutoff is the last place that has expired by now.
func (r Retention) cutoff(tenant string, now time.Time) int64 {
	keep, ok := r.ByTenant[tenant]
	if !ok {
		keep = r.Default
	}
	if keep <= 0 {
		return 0
	}
	return max(nanos(now)-int64(keep), 0)
}

// Archive is the verdicts in one folder. A write that the disk refuses ends the
// process, so the owner should stop applying events before the disk is full.
type Archive struct {
	options Options
	folder  pebbledir.Folder
	id      string
	hashers sync.Pool

	// closing ends when Close is called, and with it any wait for a compaction.
	closing context.Context
	cancel  context.CancelFunc
	open    sync.RWMutex // read-held during each use of db, never while a caller's writer runs
	db      *pebble.DB   // nil once closed

	writing sync.Mutex // held for a whole change
	mu      sync.Mutex // held as well to replace what follows; either lock allows reading it
	state   state
	tenants map[string]tenantState

	// Of the commits since Open, the first synced are safe from a power loss.
	commits, synced atomic.Int64

	acceptsLoss atomic.Bool
	cuts        atomic.Pointer[[][]byte]
	filter      atomic.Pointer[keyFilter] // replaced only while writing is held
	backups     backups
	upkeep      upkeep
	erasedAgain erasedAgain
}

var errClosed = errors.New("the archive is closed")

// Open opens the archive in dir, or starts one there. A folder of a newer format is
// refused untouched. On a full disk, Open does not return until there is room.
func Open(dir string, o Options) (*Archive, error) {
	o = o.withDefaults()
	a := &Archive{options: o, folder: folderIn(o.fs, dir), tenants: map[string]tenantState{}}
	a.placeCuts()
	var err error
	if a.db, err = a.folder.Open(a.storeOptions(), o.Log); err != nil {
		return nil, fmt.Errorf("open the archive: %w", err)
	}
	a.closing, a.cancel = context.WithCancel(context.Background())
	// What a restore left behind is out of every erasure's reach.
	if err := errors.Join(a.load(), removeDrafts(a.folder)); err != nil {
		return nil, fmt.Errorf("open the archive in %s: %w", dir, errors.Join(err, a.Close()))
	}
	return a, nil
}

func (a *Archive) load() error {
	id, err := a.keep(idKey, strings.ToLower(rand.Text()[:16]))
	if err != nil {
		return err
	}
	secret, err := a.keep(secretKey, rand.Text())
	if err != nil {
		return err
	}
	a.id, a.hashers.New = id, func() any { return newHasher([]byte(secret)) }
	defer a.placeCuts()
	return a.read(func(v *view) error {
		_, accepts, err := v.get(acceptLossKey)
		if err := errors.Join(err, v.getJSON(stateKey, &a.state)); err != nil {
			return err
		}
		a.acceptsLoss.Store(accepts)
		return v.scan(prefixSpan(tenantPrefix), func(key, value []byte) (bool, error) {
			var t tenantState
			err := json.Unmarshal(value, &t)
			a.tenants[string(key[1:])] = t
			return true, err
		})
	})
}

// keep returns the value of key, which is set to fresh the first time.
func (a *Archive) keep(key []byte, fresh string) (string, error) {
	stored, closer, err := a.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return fresh, a.db.Set(key, []byte(fresh), pebble.Sync)
	}
	if err != nil {
		return "", err
	}
	value := string(stored)
	return value, closer.Close()
}

// Close closes the store. Queries and backups in progress fail.
func (a *Archive) Close() error {
	a.cancel()
	a.open.Lock()
	defer a.open.Unlock()
	if a.db == nil {
		return nil
	}
	db := a.db
	a.db = nil
	return errors.Join(a.backups.stop(errClosed, endOfTime), db.Close())
}

// use runs f while the store cannot be closed.
func (a *Archive) use(f func() error) error {
	a.open.RLock()
	defer a.open.RUnlock()
	if a.db == nil {
		return errClosed
	}
	return f()
}

// ID names this folder, in lower-case letters and digits. A restored folder has a new one.
func (a *Archive) ID() string { return a.id }

// Position returns what the last [Archive.Apply] was given, or nil.
func (a *Archive) Position() []byte { return bytes.Clone(a.currentState().Position) }

func (a *Archive) currentState() state {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.state
}

// Sync makes all that was applied so far survive a power loss.
func (a *Archive) Sync() error {
	return a.use(func() error {
		commits := a.commits.Load()
		if commits == a.synced.Load() {
			return nil
		}
		err := a.db.LogData(nil, pebble.Sync)
		if err == nil {
			a.synced.Store(commits)
		}
		return err
	})
}

// RecordLoss records durably that events before until are missing. A feed cursor from
// before then expires, unless it was issued with the loss known.
func (a *Archive) RecordLoss(until time.Time) error {
	err := a.write(func(c *change) error {
		c.state.LostUntil = max(c.state.LostUntil, nanos(until))
		return nil
	})
	if err != nil {
		return err
	}
	return a.Sync()
}

// LostUntil is the latest time that RecordLoss was given.
func (a *Archive) LostUntil() time.Time { return time.Unix(0, a.currentState().LostUntil) }

// AcceptLoss flags the archive in dir, which it makes if need be, as one that may
// serve although events are missing. No process may have it open.
func AcceptLoss(dir string, log *slog.Logger) error {
	a, err := Open(dir, Options{Log: log})
	if err != nil {
		return err
	}
	return errors.Join(a.db.Set(acceptLossKey, nil, pebble.Sync), a.Close())
}

// AcceptsLoss reports whether the flag of [AcceptLoss] is set.
func (a *Archive) AcceptsLoss() bool { return a.acceptsLoss.Load() }

// ClearAcceptLoss durably takes the flag of [AcceptLoss] away.
func (a *Archive) ClearAcceptLoss() error {
	err := a.use(func() error { return a.db.Delete(acceptLossKey, pebble.Sync) })
	if err == nil {
		a.acceptsLoss.Store(false)
	}
	return err
}

// Stats are an archive's sizes.
type Stats struct {
	// Verifications includes those that have expired and that Maintain has yet to remove.
	Verifications int64
	DiskBytes     uint64
	// Unscrubbed is the number of erasures whose data may still be in a file.
	Unscrubbed int
	// Compacting is set while the store merges its files.
	Compacting bool
}

// Stats reads nothing from the disk.
func (a *Archive) Stats() (s Stats) {
	_ = a.use(func() error { // a closed archive has no size
		m := a.db.Metrics()
		s.DiskBytes, s.Compacting = m.DiskSpaceUsage(), m.Compact.NumInProgress > 0
		return nil
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	s.Verifications, s.Unscrubbed = total(a.tenants), int(a.state.Erasures-a.state.Scrubbed)
	return s
}

func total(tenants map[string]tenantState) (n int64) {
	for _, t := range tenants {
		n += t.Verifications
	}
	return n
}
