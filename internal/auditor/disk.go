package auditor

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/internal/bus"
)

// Pebble cannot survive a failed write, so the auditor leaves a twentieth of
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

func (a *Auditor) awaitRoomToOpen(ctx context.Context) error {
	for {
		usage, err := a.disk()
		if err != nil || usage.AvailBytes >= roomToOpen {
			a.halted.Store(errStarting)
			return err
		}
		a.setHalt(haltf("the disk is nearly full: the log is opened when %d MiB are free", roomToOpen>>20))
		if !bus.Pause(ctx, retryPause) {
			return ctx.Err()
		}
	}
}

func (a *Auditor) checkDisk(margin uint64) error {
	usage, err := a.disk()
	if err != nil {
		return haltf("measure the disk: %w", err)
	}
	a.metrics.diskFree.Set(float64(usage.AvailBytes))
	if reserve := min(max(usage.TotalBytes/20, minReserve), maxReserve); usage.AvailBytes < reserve+margin {
		return haltf("the disk is nearly full: the auditor resumes when %d MiB are free", (reserve+resumeMargin)>>20)
	}
	return nil
}
