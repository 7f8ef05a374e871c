package auditor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/records"
)

const howToRecover = "restore a newer backup, or see `fuseline audit start-over --help`"

var (
	errBehind   = errors.New("this copy of the log is catching up with its last checkpoint")
	errOtherLog = errors.New("another log")
)

// release lets readers see what has been appended, once the head on NATS says
// the same. A copy of the log that is short of that head releases nothing
// until it has caught up.
func (a *Auditor) release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	last, revision, err := a.Bus.AuditHead(ctx)
	if errors.Is(err, bus.ErrNewerFormat) {
		return &follower.Halt{Err: err}
	}
	if err != nil {
		return err
	}
	switch {
	case revision != 0:
		err = a.compare(ctx, last)
	case a.at.YieldsTo != "":
		err = a.yield(a.at.YieldsTo)
	}
	if err != nil {
		return err
	}
	a.at.YieldsTo = ""
	own := a.log.Head()
	behind := last.Log == own.Log && last.Size > own.Size
	if was := a.behind.Swap(behind); behind {
		if !was {
			a.Log.Error("the auditor is not up to date", "why", errBehind)
		}
		return nil
	}
	next := bus.AuditHead{Format: bus.AuditHeadFormat.Written(), Log: own.Log, Size: own.Size, Root: own.Root, Position: a.at.Position.Position}
	if next != last {
		if err := a.Bus.PutAuditHead(ctx, next, revision); err != nil {
			return err
		}
	}
	if err := a.log.Release(); err != nil {
		return &follower.Halt{Err: err}
	}
	a.follower.Show(a.at.Position)
	a.askForLinks(ctx)
	return nil
}

// askForLinks makes a log that an earlier release wrote link its tenants'
// records from here on. The switch travels in the stream, so that a restored
// backup, which reads the stream again, switches at the same record.
func (a *Auditor) askForLinks(ctx context.Context) {
	if !a.askedForLinks && a.log.Released() > 0 && !a.log.LinksTenants() {
		a.askedForLinks = a.Bus.Record(ctx, "", records.TypeTenantsLinked, time.Now(), struct{}{}) == nil
	}
}

// compare halts unless this log agrees with the last head as far as both go.
func (a *Auditor) compare(ctx context.Context, last bus.AuditHead) error {
	own := a.log.Head()
	theirs := audit.Head{Log: last.Log, Size: last.Size, Root: last.Root}
	switch {
	case last.Log != own.Log && last.Log == a.at.Replaces:
		return a.recordReplacement(ctx, theirs)
	case last.Log != own.Log:
		return a.yield(last.Log)
	case last.Size > own.Size:
		return nil
	}
	switch extends, err := a.log.Extends(theirs); {
	case err != nil:
		return &follower.Halt{Err: err}
	case !extends:
		return follower.Haltf("this copy of the log %s disagrees with its last checkpoint: use the folder that made it, %s", own.Log, howToRecover)
	}
	return nil
}

// yield halts because another log keeps this server's records. It stores that
// log's id, so that it still gives way if NATS is rebuilt empty.
func (a *Auditor) yield(other string) error {
	if a.at.YieldsTo != other {
		a.at.YieldsTo = other
		if err := a.log.Append(nil, a.at.encode()); err != nil {
			return &follower.Halt{Err: err}
		}
	}
	return follower.Haltf("%w, %s, has this NATS server's records: use its folder, %s", errOtherLog, other, howToRecover)
}

// recordReplacement makes a new log's first record name the old one's end.
func (a *Auditor) recordReplacement(ctx context.Context, old audit.Head) error {
	if a.log.Head().Size > 0 {
		return nil
	}
	at, err := a.follower.TimeAfter(ctx, bus.Position{})
	if err != nil {
		return err
	}
	entry := gapEntry(&records.Gap{Cause: gapLogReplaced, Replaced: (*records.LogHead)(&old)}, at)
	entry.LinkTenants = true
	if err := a.log.Append([]audit.Entry{entry}, a.at.encode()); err != nil {
		return &follower.Halt{Err: err}
	}
	a.gaps.WithLabelValues(gapLogReplaced).Inc()
	return nil
}

// StartOver prepares a new log, with a new key, that may take the place of the
// log with the id lost. It is the way on when that log cannot be continued, and
// never forks it: the old key signs nothing more. It returns the public key.
func StartOver(dataDir, lost string, logger *slog.Logger) (key string, err error) {
	dir := Folder(dataDir)
	log, err := audit.Open(dir, logger)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	if head := log.Head(); head.Size > 0 || head.Log == lost {
		return "", fmt.Errorf("%s holds a log: move it away first, and keep it, since it can still be exported", dir)
	}
	return log.Key(), log.Append(nil, position{Replaces: lost}.encode())
}
