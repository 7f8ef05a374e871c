package follower

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/bus"
)

// Pebble cannot survive a failed write, so a follower leaves a twentieth of
// the disk alone, within these bounds, for flushes and compactions.
const (
	minReserve   = 32 << 20
	maxReserve   = 512 << 20
	resumeMargin = 4 << 20
)

// roomToOpen is what Pebble may write as it opens. On a full disk it would try
// for ever, at full speed, and could not be interrupted.
const roomToOpen = 24 << 20

// diskUsage measures the disk that dir is on, or will be once it is made.
func diskUsage(dir string) (vfs.DiskUsage, error) {
	usage, err := vfs.Default.GetDiskUsage(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return diskUsage(parent)
	}
	return usage, err
}

// AwaitRoomToOpen waits until the disk has room for the store to be opened.
func (f *Follower[T]) AwaitRoomToOpen(ctx context.Context) error {
	for {
		usage, err := f.Disk()
		if err != nil || usage.AvailBytes >= roomToOpen {
			f.halted.Store(ErrStarting)
			return err
		}
		f.SetHalt(Haltf("the disk is nearly full: the %s starts when %d MiB are free", f.Role, roomToOpen>>20))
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
	if reserve := min(max(usage.TotalBytes/20, minReserve), maxReserve); usage.AvailBytes < reserve+margin {
		return Haltf("the disk is nearly full: the %s resumes when %d MiB are free", f.Role, (reserve+resumeMargin)>>20)
	}
	return nil
}
