package archivist

import (
	"context"
	"errors"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
)

// Erasures lists every erasure ever made, as a [history.Ledger] does.
type Erasures interface {
	All(context.Context) (history.Erasures, error)
}

// Losses is the fleet's register of losses, as a loss.Monitor keeps it.
type Losses interface {
	ReportGap(ctx context.Context, stream string, gap *records.Gap, next time.Time) error
	VouchForPage(context.Context) error
	LostVerdicts() (cause string, until time.Time)
}

// crossGap finds out why messages are missing before the time next, and reports a loss.
func (a *Archivist) crossGap(ctx context.Context, gap *records.Gap, next time.Time) error {
	if gap.Cause == records.GapTruncated {
		ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
		defer cancel()
		roster, _, err := a.Bus.Roster(ctx)
		if err != nil {
			return err
		}
		if roster.Trimmed.Epoch == a.at.Epoch && behindTrim(a.at, roster.Trimmed) {
			return &follower.Halt{Err: errBehindTrim}
		}
		if gap.FirstSeq == 1 && gap.After.IsZero() { // retention took them before there was an archivist
			return nil
		}
		if wiped, err := a.wipes.Count(ctx, a.Bus, gap.FirstSeq, gap.FirstSeq+gap.Missing, gap.Missing); wiped == gap.Missing || err != nil {
			return err
		}
	}
	return a.lose(ctx, gap, next)
}

// lose goes on without the events before the time next. Erasures may be among them.
func (a *Archivist) lose(ctx context.Context, gap *records.Gap, next time.Time) error {
	if err := a.Losses.ReportGap(ctx, bus.StreamVerdicts, gap, next); err != nil {
		return err
	}
	if err := a.eraseAgain(ctx); err != nil {
		return err
	}
	if err := a.archive.Load().RecordLoss(next); err != nil {
		return &follower.Halt{Err: err}
	}
	return nil
}

// eraseAgain gives a Halt if the fault is the archive's.
func (a *Archivist) eraseAgain(ctx context.Context) error {
	erasures, err := a.Erasures.All(ctx)
	if err != nil {
		return err
	}
	if _, err = a.archive.Load().EraseAgain(ctx, erasures); err != nil && ctx.Err() == nil {
		return &follower.Halt{Err: err}
	}
	return err
}

// heedLosses acts on the register until ctx ends. A stream that loses its end before
// this archivist has read it shows no gap, since new messages take the lost ones' numbers.
func (a *Archivist) heedLosses(ctx context.Context) {
	bus.Every(ctx, checkEvery, nil, func() {
		err := errors.Join(a.recordLostEnd(), a.eraseAfterLoss(ctx))
		if _, isHalt := errors.AsType[*follower.Halt](err); isHalt {
			a.Log.Error("the archive was not mended after a loss of verdicts, and may hold people who were erased", "err", err)
		}
	})
}

// recordLostEnd has the feed tell its readers. Even an archive that had read past
// the stream's new end cannot know that it has all that was lost.
func (a *Archivist) recordLostEnd() error {
	kept := a.archive.Load()
	if cause, until := a.Losses.LostVerdicts(); cause == records.GapRolledBack && until.After(kept.LostUntil()) {
		if err := a.follower.CheckDisk(); err != nil {
			return err
		}
		return kept.RecordLoss(until)
	}
	return nil
}

// eraseAfterLoss waits for the stream's end, since a verdict that was in flight at
// an erasure can come after the place of its lost message.
func (a *Archivist) eraseAfterLoss(ctx context.Context) error {
	kept := a.archive.Load()
	_, until := a.Losses.LostVerdicts()
	if !until.After(kept.ErasedAgainFor()) || !a.follower.CatchUp(ctx, catchUpTimeout) {
		return nil
	}
	if err := a.follower.CheckDisk(); err != nil {
		return err
	}
	if err := a.eraseAgain(ctx); err != nil {
		return err
	}
	return kept.RecordErasedAgain(until)
}
