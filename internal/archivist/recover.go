package archivist

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/archive"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/records"
)

// These end the names of a peer's copy, and of the archive that it replaces.
const copiedSuffix, replacedSuffix = ".copied", ".replaced"

var errNoArchive = errors.New("the archivist has no archive open")

// Restore makes the archive of a data folder from a backup. Its archivist copies a peer if
// the stream has gone on too far since, and with no peer accepts the loss.
func Restore(backup io.Reader, dataDir string, log *slog.Logger) error {
	if err := archive.Restore(backup, Folder(dataDir), log); err != nil {
		return err
	}
	return archive.AcceptLoss(Folder(dataDir), log)
}

// recoverArchive mends an archive that the trim has passed.
func (a *Archivist) recoverArchive(ctx context.Context) error {
	peer, err := a.findPeer(ctx)
	if err == nil {
		a.follower.SetHalt(follower.Haltf("%w, so it is copying another archivist", errBehindTrim))
		if err := a.copyPeer(ctx, peer); errors.Is(err, errNoArchive) {
			return err
		} else if err != nil {
			return follower.Haltf("%w, and copying another archivist failed: %w", errBehindTrim, err)
		}
		return nil
	}
	if !errors.Is(err, nats.ErrNoResponders) {
		return err
	}
	attempt, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	roster, _, err := a.Bus.Roster(attempt)
	if err != nil {
		return err
	}
	if a.Alone || a.archive.Load().AcceptsLoss() || !a.Bus.Archived(roster) {
		return a.acceptLoss(ctx, roster.Trimmed)
	}
	return follower.Haltf("%w, and no other archivist answers: start one, restore a backup, or see `fuseline history accept-loss --help`", errBehindTrim)
}

// copyPeer replaces the archive with a peer's. It holds the trim back meanwhile.
func (a *Archivist) copyPeer(ctx context.Context, peer string) error {
	var heldAt time.Time
	backup := &chunkReader{pull: func() ([]byte, error) {
		if time.Since(heldAt) > checkEvery {
			if err := a.holdTrim(ctx); err != nil {
				return nil, err
			}
			heldAt = time.Now()
		}
		if err := a.follower.CheckDisk(); err != nil {
			return nil, err
		}
		ctx, cancel := context.WithTimeout(ctx, chunkTimeout)
		defer cancel()
		chunk, err := a.Bus.Conn.RequestWithContext(ctx, peer, nil)
		if err != nil {
			return nil, err
		}
		return chunk.Data, nil
	}}
	dir := Folder(a.DataDir)
	copied, replaced := dir+copiedSuffix, dir+replacedSuffix
	if err := a.removeLeftovers(); err != nil {
		return err
	}
	if err := archive.Restore(backup, copied, a.Log); err != nil {
		return err
	}

	old := a.archive.Load()
	a.member.mu.Lock()
	a.member.formerID, a.member.synced = old.ID(), nil
	a.member.mu.Unlock()
	// After a crash between the renames there is no archive, and the peer is copied again.
	err := old.Close()
	if err == nil {
		err = errors.Join(os.Rename(dir, replaced), os.Rename(copied, dir))
	}
	if err == nil {
		err = errors.Join(os.RemoveAll(replaced), a.open())
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNoArchive, err)
	}
	a.Log.Info("the archivist has copied another")
	return nil
}

// removeLeftovers removes what a crash left of a copy, since no erasure reaches that.
func (a *Archivist) removeLeftovers() error {
	dir := Folder(a.DataDir)
	return errors.Join(os.RemoveAll(dir+copiedSuffix), os.RemoveAll(dir+replacedSuffix))
}

func (a *Archivist) holdTrim(ctx context.Context) error {
	a.member.mu.Lock()
	defer a.member.mu.Unlock()
	_, err := a.changeRoster(ctx, func(r *bus.Roster, _ bus.Position) error {
		a.enter(r, time.Now())
		return nil
	})
	return err
}

// acceptLoss moves the archive on to the trim, without what lies between.
func (a *Archivist) acceptLoss(ctx context.Context, trimmed bus.Position) error {
	gap := &records.Gap{Cause: records.GapArchiveBehind, After: a.at.Time}
	if a.at.Epoch == trimmed.Epoch {
		gap.FirstSeq, gap.Missing = a.at.Read()+1, trimmed.Seq-a.at.Read()
	}
	next, err := a.follower.TimeAfter(ctx, trimmed)
	if err != nil {
		return err
	}
	if err := a.follower.CheckDisk(); err != nil {
		return err
	}
	if err := a.lose(ctx, gap, next); err != nil {
		return err
	}
	// Whatever the purge has not reached yet is read all the same.
	to := follower.Position{Position: bus.Position{Epoch: trimmed.Epoch}, Reread: trimmed.Seq}
	position, _ := json.Marshal(to) // cannot fail
	if _, err := a.archive.Load().Apply(nil, position); err != nil {
		return &follower.Halt{Err: err}
	}
	a.at = to
	a.follower.Show(to)
	return nil
}
