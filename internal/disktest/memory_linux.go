package disktest

import (
	"os"
	"syscall"
)

// KeepInMemory moves temporary files to a tmpfs, unless TMPDIR names a
// place. NATS and Pebble then sync at no cost. No test cuts the real disk's
// power, and a killed process leaves the same files either way.
func KeepInMemory() {
	const (
		dir  = "/dev/shm"
		room = 4 << 30 // a container's is often only 64 MiB
	)
	var fs syscall.Statfs_t
	if os.Getenv("TMPDIR") == "" && syscall.Statfs(dir, &fs) == nil && fs.Bavail*uint64(fs.Bsize) >= room {
		_ = os.Setenv("TMPDIR", dir) // it fails only for a malformed name
	}
}
