// Package archivist is the role that keeps history. It copies the verdict stream
// into an archive on its own disk, answers questions about it, and trims the stream
// behind the slowest archivist.
//
// Archivists agree on nothing but the [bus.Roster]. Each writes there how much of the
// stream it has had on disk for a whole [history.Window], and the stream is trimmed to
// the least of those. One that finds the trim ahead of it answers nothing until it has
// copied a peer, or has been told to accept the loss.
package archivist

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/archive"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verdicts"
)

// checkEvery is how often the archive is synced and tidied, and the roster written.
const checkEvery = 5 * time.Second

// Folder is where the archive is kept within a data folder.
func Folder(dataDir string) string { return filepath.Join(dataDir, "history") }

// Deps are what an archivist works with.
type Deps struct {
	Bus      *bus.Bus
	Config   *config.Live
	Log      *slog.Logger
	Metrics  prometheus.Registerer
	DataDir  string
	Verdicts *verdicts.Store
	Erasures Erasures
	Losses   Losses
	// FirstReleaseHeard is when an ingest or a fuser that asks no archivist was last heard.
	FirstReleaseHeard func() time.Time
	// Alone says that there can be no peer to copy, so a loss is accepted at once.
	Alone bool
	// Standby keeps the process ready while it waits for a peer, for one that has other work.
	Standby bool
}

// Archivist keeps one archive.
type Archivist struct {
	Deps
	follower *follower.Follower[history.Event]
	metrics  *metrics
	looks    looks
	// archive is replaced by the copy of a peer's. One that is closed gives errors.
	archive atomic.Pointer[archive.Archive]
	// at is the archive's position, and wipes the holes that are known to lie ahead.
	// Only the follower uses them, while that runs.
	at     follower.Position
	wipes  history.WipeReader
	member member
	kept   atomic.Pointer[keptRetention]
	// caughtUp is set once the stream has been read to its end.
	caughtUp atomic.Bool
	// stopServing is set while questions are answered.
	stopServing func()
}

// New makes an archivist that is not ready yet. Open, Prepare and Run must follow.
func New(deps Deps) *Archivist {
	a := &Archivist{Deps: deps, looks: looks{turn: make(chan struct{}, 1)}}
	a.follower = follower.New(follower.Options{
		Bus: deps.Bus, Stream: bus.StreamVerdicts, Role: "archivist", Log: deps.Log, Dir: Folder(deps.DataDir), CheckEvery: checkEvery,
		Metrics: deps.Metrics, MetricPrefix: "fuseline_history_", CommitBeforeGap: true,
	}, a)
	return a
}

// Ready says why history is not being kept, if it is not.
func (a *Archivist) Ready() error {
	if err := a.follower.Halted(); !a.Standby || !errors.Is(err, errBehindTrim) {
		return err
	}
	return nil
}

// Room fails while the archivist waits for room on its disk.
func (a *Archivist) Room() error { return a.follower.Room() }

// Open opens the archive in the data folder, once the disk has room for that. Run closes it.
func (a *Archivist) Open(ctx context.Context) error {
	if err := a.follower.AwaitRoomToOpen(ctx); err != nil {
		return err
	}
	if err := a.open(); err != nil {
		return err
	}
	a.metrics = newMetrics(a.Metrics, func() archive.Stats { return a.archive.Load().Stats() })
	return nil
}

func (a *Archivist) open() error {
	opened, err := archive.Open(Folder(a.DataDir), archive.Options{Log: a.Log, Retention: a.retention})
	if err != nil {
		return err
	}
	a.at, a.wipes = follower.Position{}, history.WipeReader{}
	if stored := opened.Position(); stored != nil {
		if err := json.Unmarshal(stored, &a.at); err != nil {
			return errors.Join(fmt.Errorf("the archive's position: %w", err), opened.Close())
		}
	}
	a.archive.Store(opened)
	a.follower.Show(a.at)
	return nil
}

// retention is the larger of the fleet's and this config's, so that an archivist with an old or
// wrong file deletes nothing. Every read asks for it, so it is worked out only when one changes.
func (a *Archivist) retention() archive.Retention {
	cfg, fleet := a.Config.Get(), a.Bus.Limits()
	kept := a.kept.Load()
	if kept == nil || kept.config != cfg || !kept.fleet.Equal(fleet) {
		l := fleet.AtLeast(bus.Limits{HistoryAge: cfg.Retention.Verdicts, MaxHistory: cfg.Retention.MaxVerdicts, TenantAges: cfg.OwnRetentions()})
		kept = &keptRetention{archive.Retention{Default: l.HistoryAge, ByTenant: l.TenantAges, MaxVerdicts: l.MaxHistory}, cfg, fleet}
		a.kept.Store(kept)
	}
	return kept.Retention
}

// keptRetention is a retention, with what it was made from.
type keptRetention struct {
	archive.Retention
	config *config.Config
	fleet  bus.Limits
}

// Prepare starts answering, if the archive is whole. An ingest in the same process
// then knows every old id from its first request on. It may be repeated until it succeeds.
func (a *Archivist) Prepare(ctx context.Context) error {
	err := a.join(ctx)
	if errors.Is(err, errBehindTrim) {
		return nil
	}
	return err
}

// Run keeps the archive until ctx ends.
func (a *Archivist) Run(ctx context.Context) error {
	for {
		var err error
		if a.stopServing == nil {
			err = a.join(ctx)
		}
		if errors.Is(err, errBehindTrim) {
			if err = a.recoverArchive(ctx); err == nil {
				continue
			}
		}
		if err == nil {
			a.keep(ctx)
		} else if h, isHalt := errors.AsType[*follower.Halt](err); isHalt {
			a.follower.SetHalt(h)
		} else if errors.Is(err, errNoArchive) {
			return err
		} else {
			a.Log.Debug("the archivist is interrupted", "err", err)
		}
		if !bus.Pause(ctx, time.Second) {
			return a.archive.Load().Close()
		}
	}
}

// join enters the roster, and then answers questions.
func (a *Archivist) join(ctx context.Context) error {
	roster, err := a.beat(ctx)
	if err != nil {
		return err
	}
	roster.Trimming = false // a start only sets the stream's limits, and does not wait for a purge
	if err := a.trim(ctx, roster); err != nil {
		return err
	}
	if err := errors.Join(a.archive.Load().ClearAcceptLoss(), a.removeLeftovers()); err != nil {
		return &follower.Halt{Err: err}
	}
	stopAnswering, err := history.Serve(a.Bus.Conn, answerer{a}, a.Log)
	if err != nil {
		return err
	}
	stopLending, err := a.serveCopies()
	if err != nil {
		stopAnswering()
		return err
	}
	a.stopServing = func() {
		stopAnswering()
		stopLending()
	}
	return nil
}

// keep follows the stream until ctx ends, or the trim is found to have passed this archive.
func (a *Archivist) keep(ctx context.Context) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var helpers sync.WaitGroup
	helpers.Go(func() {
		defer stop()
		a.keepRoster(ctx)
	})
	helpers.Go(func() {
		bus.Every(ctx, checkEvery, nil, func() {
			// Even removing data writes, and Pebble cannot survive a failed write.
			if a.follower.CheckDisk() != nil {
				return
			}
			if err := a.archive.Load().Maintain(ctx); err != nil && ctx.Err() == nil {
				a.Log.Error("expired or erased verdicts were not removed from the archive", "err", err)
			}
		})
	})
	helpers.Go(func() { a.heedLosses(ctx) })
	a.follower.Run(ctx)
	helpers.Wait()
	a.stopServing()
	a.stopServing = nil
}
