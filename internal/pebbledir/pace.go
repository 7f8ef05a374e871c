package pebbledir

import (
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

const (
	// A flush or a compaction rests for restRatio times as long as it has worked, after each stint.
	stint, restRatio = time.Millisecond / 2, 3
	// maxSlack is how far resting can put the store behind.
	maxSlack = 10 * time.Second
)

// pacedFS spreads out the work of flushes and compactions. At full speed each takes a
// whole core for up to a second, and on a small machine requests queue behind it.
//
// They rest only for as long as the store was idle before. So one that has more to do
// than there is time for, as when it takes in a backlog, runs at full speed.
type pacedFS struct {
	vfs.FS

	mu sync.Mutex
	// writing counts the tables that are open. While it is zero, slack grows from idleSince.
	writing   int
	idleSince time.Time
	slack     time.Duration
}

func newPacedFS(fs vfs.FS) *pacedFS { return &pacedFS{FS: fs, idleSince: time.Now()} }

func (p *pacedFS) Unwrap() vfs.FS { return p.FS }

func (p *pacedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := p.FS.Create(name, category)
	if err != nil || category != "pebble-compaction" && category != "pebble-memtable-flush" {
		return file, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writing++; p.writing == 1 {
		p.slack = min(p.slack+time.Since(p.idleSince), maxSlack)
	}
	return &pacedTable{File: file, fs: p, rested: time.Now()}, nil
}

// spend takes up to d from the slack.
func (p *pacedFS) spend(d time.Duration) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	d = min(d, p.slack)
	p.slack -= d
	return d
}

// pacedTable holds up its writer, which makes the next block only when the last is written.
type pacedTable struct {
	vfs.File
	fs     *pacedFS
	rested time.Time
}

func (t *pacedTable) Write(b []byte) (int, error) {
	if worked := time.Since(t.rested); worked >= stint {
		// Much longer than a stint was a wait for the disk or a core, and no work.
		time.Sleep(t.fs.spend(restRatio * min(worked, 4*stint)))
		t.rested = time.Now()
	}
	return t.File.Write(b)
}

func (t *pacedTable) Close() error {
	t.fs.mu.Lock()
	t.fs.writing--
	t.fs.idleSince = time.Now()
	t.fs.mu.Unlock()
	return t.File.Close()
}
