//go:build linux && fleet

package fleettest

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// diskSize costs memory only while a disk is filled.
const diskSize = 512 << 20

// diskFaults first gives each process that stores data a small tmpfs of its own.
func (tr *trial) diskFaults() []kind {
	for _, p := range slices.Concat(tr.nodes, tr.archivists, []*process{tr.auditor}) {
		if err := syscall.Mount("tmpfs", p.disk, "tmpfs", 0, fmt.Sprint("mode=700,size=", diskSize)); err != nil {
			tr.t.Logf("LEFT OUT: full disks, which need the right to mount a tmpfs: %v", err)
			return nil
		}
		tr.mounted = append(tr.mounted, p)
	}
	return []kind{
		{"fill one node's disk", anyTime, each([]string{bus.StreamLanes, bus.StreamVerdicts}, tr.fillLeader)},
		{"fill every node's disk", anyTime, []fault{tr.fillNodes()}},
		{"fill an archivist's disk", anyTime, each(each(tr.archivists, tr.fillRole), tr.withHistoryServed)},
		{"fill the auditor's disk", anyTime, []fault{tr.fillRole(tr.auditor)}},
	}
}

// unmountDisks is for when the processes have ended. It keeps the data of a failed test.
func (f *fleet) unmountDisks() {
	for _, p := range f.mounted {
		if f.t.Failed() {
			_ = os.CopyFS(f.path(p.name+".data"), os.DirFS(f.dataDir(p))) // it may have none
		}
		if err := syscall.Unmount(p.disk, syscall.MNT_DETACH); err != nil {
			f.t.Errorf("unmount %s: %v", p.disk, err)
		}
	}
}

func ballast(p *process) string { return filepath.Join(p.disk, "ballast") }

// fill takes all but so many bytes of a disk, as another program on it might.
func (tr *trial) fill(p *process, leaving int64) {
	file := must(os.OpenFile(ballast(p), os.O_CREATE|os.O_WRONLY, 0o600))
	defer file.Close()
	await(tr.t, "the disk of "+p.name+" to fill", func() error { // it may write between the measure and the taking
		var disk syscall.Statfs_t
		if err := syscall.Statfs(p.disk, &disk); err != nil {
			return err
		}
		if more := int64(disk.Bavail)*disk.Bsize - leaving; more > 0 {
			return syscall.Fallocate(int(file.Fd()), 0, must(file.Stat()).Size(), more)
		}
		return nil
	})
}

func (tr *trial) free(processes ...*process) {
	for _, p := range processes {
		if err := os.Remove(ballast(p)); err != nil {
			tr.t.Fatal(err)
		}
	}
}

// nearlyFull is room for a few seconds of writes.
const nearlyFull = 4 << 20

// fillRole is for the auditor or an archivist, which must stop before the disk is quite full.
func (tr *trial) fillRole(p *process) fault {
	return fault{name: "fill the disk of " + p.name, aim: roleAim, strike: func() func() {
		from := time.Now()
		tr.fill(p, nearlyFull)
		await(tr.t, p.name+" to go unready", func() error { return unready(p) })
		tr.fill(p, 0)
		return func() {
			tr.awaitAlert(from, "^disk_full/")
			tr.wantNoFailures(from, "a full disk of "+p.name)
			tr.free(p)
		}
	}}
}

// fillLeader takes a node's last byte without warning. The other two must carry on.
// Only the node's own /healthz tells of it, since the roles cannot see its disk.
func (tr *trial) fillLeader(stream string) fault {
	return fault{name: "fill the disk of the leader of " + stream, aim: nodeAim, strike: func() func() {
		node := tr.leaderOf(stream)
		tr.fill(node, 0)
		await(tr.t, node.name+" to fail a write", func() error { return unready(node) })
		return func() {
			tr.free(node)
			tr.restartBroken(node)
		}
	}}
}

// restartBroken does the operator's part: nats-server stores nothing after a failed write until it restarts.
func (tr *trial) restartBroken(nodes ...*process) {
	for _, node := range nodes {
		if node.ready() != nil {
			tr.t.Logf("%s needs a restart", node.name)
			node.kill()
			node.start()
		}
	}
}

// fillNodes leaves nowhere to store a request, or an alert.
func (tr *trial) fillNodes() fault {
	return fault{name: "fill the disk of every node", aim: diskAim, strike: func() func() {
		from := time.Now()
		for _, node := range tr.nodes {
			tr.fill(node, 0)
		}
		for _, p := range tr.ingests {
			await(tr.t, p.name+" to go unready", func() error { return unready(p) })
		}
		tr.t.Logf("the ingests went unready after %s", seconds(time.Since(from)))
		tr.wantQuick503s(2*time.Second, "with every disk full")
		tr.awaitAlert(from, "^storage_failing")
		tr.free(tr.nodes...)
		tr.restartBroken(tr.nodes...)
		return nil
	}}
}
