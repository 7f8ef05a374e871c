// Package disk says how much of a disk must stay free. Neither Pebble nor the NATS
// server survives a failed write, so each part stops before the disk is full:
// first the intake of requests, then the auditor and the archivist, and last the
// embedded NATS server.
package disk

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// ErrNearlyFull begins the error of every part that waits for room.
var ErrNearlyFull = errors.New("the disk is nearly full")

// Usage measures the disk that dir is on, or will be once it is made.
func Usage(dir string) (vfs.DiskUsage, error) {
	usage, err := vfs.Default.GetDiskUsage(dir)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		return Usage(parent)
	}
	return usage, err
}

// Reserve is what Pebble is left for flushes and compactions: a twentieth of the
// disk, from 32 to 512 MiB.
func Reserve(usage vfs.DiskUsage) uint64 { return min(max(usage.TotalBytes/20, 32<<20), 512<<20) }
