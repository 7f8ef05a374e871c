package loss

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

// The causes of losses, beside those that gaps have too.
const (
	causeDeleted = "stream_deleted"
	causeDamaged = "stream_damaged"
)

const (
	registerKey = "losses"
	// A loss happens at one moment, and its alert lasts this long after it.
	alertFor      = time.Hour
	maxSignatures = 16
)

var registerFormat = bus.Format{Name: "register of losses", Newest: 1}

// register has the latest loss of each stream that has had one.
type register map[string]entry

type storedRegister struct {
	Format  int      `json:"format"`
	Streams register `json:"streams"`
}

type entry struct {
	// ID is that of its audit record.
	ID      string              `json:"id"`
	Loss    records.StorageLoss `json:"loss"`
	FoundAt time.Time           `json:"found_at"`
	// Until is the latest time at which a message that the stream has ever lost can have been stored.
	Until time.Time `json:"until"`
	// Signatures are those of the stream's latest findings that had one.
	Signatures []string `json:"signatures,omitempty"`
	// Version counts the changes to the stream's entry.
	Version int `json:"version"`
}

// finding is a loss as one process sees it.
type finding struct {
	records.StorageLoss
	// The stream was last known to be whole at wholeAt.
	wholeAt, foundAt time.Time
	// signature is set for damage that will be found again and again.
	signature string
	// exact is set if Before is when the lost messages end, and not only when they were missed.
	exact bool
}

// recentFinding is for damage that no mark dates. The start of a server brings it to light,
// and what else was found of that stream in the last minute is the same loss.
func recentFinding(loss records.StorageLoss, now time.Time) *finding {
	loss.Before = now.UTC()
	return &finding{StorageLoss: loss, wholeAt: now.Add(-time.Minute), foundAt: now}
}

// with gives a stream's entry once it has taken in a finding.
func (e entry) with(f finding) entry {
	if f.signature != "" && slices.Contains(e.Signatures, f.signature) {
		return e
	}
	isNew := e.ID == "" || f.wholeAt.After(e.FoundAt)
	if isNew {
		e.ID, e.Loss, e.FoundAt = "loss/"+rand.Text(), f.StorageLoss, f.foundAt.UTC()
	}
	extends := (isNew || f.exact) && f.Before.After(e.Until)
	if extends {
		e.Until = f.Before
	}
	if f.signature != "" {
		e.Signatures = append(slices.Clone(e.Signatures[max(0, len(e.Signatures)+1-maxSignatures):]), f.signature)
	}
	if isNew || extends || f.signature != "" {
		e.Version++
	}
	return e
}

// merged has each stream's later entry. Copies differ only after NATS has lost the stored one.
func (r register) merged(other register) register {
	all := register{}
	maps.Copy(all, r)
	for stream, theirs := range other {
		ours := all[stream]
		later, earlier := ours, theirs
		if cmp.Or(theirs.FoundAt.Compare(ours.FoundAt), cmp.Compare(theirs.Version, ours.Version)) > 0 {
			later, earlier = theirs, ours
		}
		if earlier.Until.After(later.Until) {
			later.Until = earlier.Until
		}
		all[stream] = later
	}
	return all
}

// ReportGap reports messages that the follower of a stream found missing before the time next.
func (m *Monitor) ReportGap(ctx context.Context, stream string, gap *records.Gap, next time.Time) error {
	f := recentFinding(records.StorageLoss{Stream: stream, Cause: gap.Cause, Missing: gap.Missing, After: gap.After}, m.now(ctx))
	if gap.Cause != records.GapRolledBack { // there, next is only where the follower starts again
		f.Before, f.exact = next.UTC(), true
	}
	// A follower's own loss is no other's, however long ago it began.
	if !gap.After.IsZero() && gap.Cause != records.GapArchiveBehind {
		f.wholeAt = gap.After
	}
	return m.report(ctx, *f)
}

// report puts a finding in the register, and then its loss in the audit log. After an error or a
// crash the finder finds it again, and the auditor keeps one of the records.
func (m *Monitor) report(ctx context.Context, f finding) error {
	ctx, cancel := context.WithTimeout(ctx, 2*bus.AttemptTimeout)
	defer cancel()
	r, err := m.changeRegister(ctx, func(r register) { r[f.Stream] = r[f.Stream].with(f) })
	if err != nil {
		m.Log.Error("stored data is lost, and that cannot be recorded yet", "stream", f.Stream, "cause", f.Cause, "missing", f.Missing, "err", err)
		return err
	}
	e := r[f.Stream]
	return m.Bus.Record(ctx, e.ID, records.TypeStorageLoss, e.FoundAt, e.Loss)
}

// refresh learns of the losses that others have found, and gives NATS those that it lacks.
func (m *Monitor) refresh(ctx context.Context) error {
	_, err := m.changeRegister(ctx, func(register) {})
	return err
}

func (m *Monitor) changeRegister(ctx context.Context, change func(register)) (register, error) {
	for {
		var stored storedRegister
		revision, err := m.Bus.ReadState(ctx, registerKey, &stored)
		if err == nil {
			err = registerFormat.Check(stored.Format)
		}
		if err != nil {
			return nil, fmt.Errorf("read the register of losses: %w", err)
		}
		next := stored.Streams.merged(m.known())
		if change(next); len(next) > 0 && !reflect.DeepEqual(next, stored.Streams) {
			err = m.Bus.WriteState(ctx, registerKey, storedRegister{registerFormat.Written(), next}, revision)
		}
		if err == nil {
			m.learn(next)
			return next, nil
		}
		if !errors.Is(err, bus.ErrConflict) || !bus.Pause(ctx, 5*time.Millisecond) {
			return nil, fmt.Errorf("write the register of losses: %w", err)
		}
	}
}

// known is this process's copy, which is replaced and never changed.
func (m *Monitor) known() register {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.register
}

func (m *Monitor) learn(r register) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before := m.register
	m.register = before.merged(r)
	if until := m.register[bus.StreamVerdicts].Until; !until.IsZero() {
		m.doubtUntil.Store(until.UnixMilli())
	}
	for stream, e := range m.register {
		if e.ID != before[stream].ID && m.recent(e) {
			m.Log.Error("stored data is lost", "stream", stream, "cause", e.Loss.Cause, "missing", e.Loss.Missing, "bytes", e.Loss.Bytes, "found_at", e.FoundAt)
			m.losses.WithLabelValues(stream).Inc()
			m.Bus.NoteLoss(stream, e.FoundAt)
		}
	}
}

// LostVerdicts gives the cause of the verdict stream's latest loss, and the latest time at which
// any lost verdict can have been stored. That is zero if none was ever lost.
func (m *Monitor) LostVerdicts() (cause string, until time.Time) {
	e := m.known()[bus.StreamVerdicts]
	return e.Loss.Cause, e.Until
}

func (m *Monitor) knows(stream, signature string) bool {
	return slices.Contains(m.known()[stream].Signatures, signature)
}

func (m *Monitor) lostSince(stream string, t time.Time) bool {
	return m.known()[stream].FoundAt.After(t)
}
