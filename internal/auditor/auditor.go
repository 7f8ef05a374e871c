// Package auditor is the role that keeps the audit log. It copies the record
// stream into the log, each record once and in order, and serves the log on
// the operator API.
//
// Each batch goes through four steps, and a crash between any two loses nothing:
//
//  1. It is appended to the log, together with its position in the stream.
//  2. The log's new head is stored on NATS by compare-and-set. This fails if
//     another copy of the log has gone on differently.
//  3. Only then is it released, so that it can be read and signed.
//  4. Much later it is trimmed from the stream.
package auditor

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/records"
)

// Folder is where the log is kept within a data folder.
func Folder(dataDir string) string { return filepath.Join(dataDir, "audit") }

// Deps are what an auditor works with.
type Deps struct {
	Bus       *bus.Bus
	Config    *config.Live
	Log       *slog.Logger
	Metrics   prometheus.Registerer
	DataDir   string
	ReportGap follower.ReportGap
	// Standby keeps the process ready while another auditor keeps the log, for
	// a process that has other work and may be one of several.
	Standby bool
}

// Auditor keeps one log.
type Auditor struct {
	Deps
	log      *audit.Log
	follower *follower.Follower[audit.Entry]
	gaps     *prometheus.CounterVec
	// behind is set while the head on NATS is of more records than this copy has.
	behind atomic.Bool

	// What tests replace.
	keep      uint64
	trimEvery time.Duration

	// Only Run uses these.
	at        position
	trimmed   bus.Position
	trimmedAt time.Time

	askedForLinks bool
}

// New makes an auditor that is not ready yet. Open and Run must follow.
func New(deps Deps) *Auditor {
	a := &Auditor{Deps: deps, keep: bus.RecordsKept, trimEvery: time.Minute}
	a.follower = follower.New(follower.Options{
		Bus: deps.Bus, Stream: bus.StreamRecords, Role: "auditor", Log: deps.Log, Dir: Folder(deps.DataDir), CheckEvery: time.Second,
		Metrics: deps.Metrics, MetricPrefix: "fuseline_audit_", Tidy: a.trim, Backlog: a.backlog,
	}, a)
	return a
}

// halted says why the log is not being kept up to date, if it is not.
func (a *Auditor) halted() error {
	err := a.follower.Halted()
	if err == nil && a.behind.Load() {
		return errBehind
	}
	return err
}

// Ready is nil while the log is kept up to date, here or, for a standby, elsewhere.
func (a *Auditor) Ready() error {
	if err := a.halted(); !a.Standby || !errors.Is(err, errOtherLog) {
		return err
	}
	return nil
}

// Room fails while the auditor waits for room on its disk.
func (a *Auditor) Room() error { return a.follower.Room() }

// backlog is what waits for the log that has the records, which may be another.
func (a *Auditor) backlog(ctx context.Context) (bus.Backlog, error) {
	if errors.Is(a.halted(), errOtherLog) {
		return a.Bus.AuditBacklog(ctx)
	}
	return a.Bus.BacklogAfter(ctx, bus.StreamRecords, a.at.Position.Position)
}

// Open opens the log in the data folder, once the disk has room for that. Run closes it.
func (a *Auditor) Open(ctx context.Context) (err error) {
	if err := a.follower.AwaitRoomToOpen(ctx); err != nil {
		return err
	}
	if a.log, err = audit.Open(Folder(a.DataDir), a.Log); err != nil {
		return err
	}
	if a.at, err = decodePosition(a.log.Position()); err != nil {
		return errors.Join(err, a.log.Close())
	}
	with := promauto.With(a.Metrics)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "fuseline_audit_log_records", Help: "Records in the audit log."},
		func() float64 { return float64(a.log.Released()) })
	a.gaps = with.NewCounterVec(prometheus.CounterOpts{Name: "fuseline_audit_gaps_total", Help: "Gaps written to the audit log."}, []string{"cause"})
	for _, cause := range []string{records.GapTruncated, records.GapRecreated, records.GapRolledBack, records.GapUnreadable, gapLogReplaced} {
		a.gaps.WithLabelValues(cause)
	}
	return nil
}

// Run keeps the log until ctx ends, and then for the moment that it takes to
// store what the stream already holds.
func (a *Auditor) Run(ctx context.Context) error {
	a.follower.Run(ctx)
	return a.log.Close()
}
