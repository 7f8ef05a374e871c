package follower

import (
	"context"
	"errors"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/disk"
)

// resumeMargin is how much more than disk.Reserve must be free to end a halt.
const resumeMargin = 4 << 20

// roomToOpen is what Pebble may write as it opens. On a full disk it would try
// for ever, at full speed, and could not be interrupted.
const roomToOpen = 24 << 20

// Room fails while the follower is halted for lack of room on its disk.
func (f *Follower[T]) Room() error {
	if err := f.Halted(); errors.Is(err, disk.ErrNearlyFull) {
		return err
	}
	return nil
}

// AwaitRoomToOpen waits until the disk has room for the store to be opened.
func (f *Follower[T]) AwaitRoomToOpen(ctx context.Context) error {
	for {
		usage, err := f.Disk()
		if err != nil || usage.AvailBytes >= roomToOpen {
			f.halted.Store(ErrStarting)
			return err
		}
		f.SetHalt(Haltf("%w: the %s starts when %d MiB are free", disk.ErrNearlyFull, f.Role, roomToOpen>>20))
		if !bus.Pause(ctx, retryPause) {
			return ctx.Err()
		}
	}
}

// CheckDisk returns a Halt if the disk has no room for a write.
func (f *Follower[T]) CheckDisk() error { return f.checkDisk(0) }

func (f *Follower[T]) checkDisk(margin uint64) error {
	usage, err := f.Disk()
	if err != nil {
		return Haltf("measure the disk: %w", err)
	}
	f.metrics.diskFree.Set(float64(usage.AvailBytes))
	if reserve := disk.Reserve(usage); usage.AvailBytes < reserve+margin {
		return Haltf("%w: the %s resumes when %d MiB are free", disk.ErrNearlyFull, f.Role, (reserve+resumeMargin)>>20)
	}
	return nil
}
