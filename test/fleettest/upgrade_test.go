//go:build linux && fleet

package fleettest

import (
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/test/testbed"
)

// releasedRoles are in the order of an upgrade. The first release has no archivist.
func (f *fleet) releasedRoles() []*process {
	return slices.Concat([]*process{f.auditor}, f.fusers, f.ingests)
}

// install makes the next start of a role run its binary from this source.
func install(p *process, source testbed.Source) {
	p.args[0] = source.Binary(p.t, filepath.Base(p.args[0]))
}

// installRelease is for a fleet that has not started. It returns the members to start.
func (tr *trial) installRelease() []*process {
	tr.source = pick(tr.random, testbed.Releases(tr.t)...)
	for _, p := range tr.releasedRoles() {
		install(p, tr.source)
	}
	return slices.Concat(tr.nodes, tr.releasedRoles())
}

// rollingUpgrade takes the steps in docs/operations.md, and serves traffic for a while after each.
func (tr *trial) rollingUpgrade() fault {
	return fault{name: "upgrade from a release, one role at a time", aim: roleAim, strike: func() func() {
		from := time.Now()
		tr.source = testbed.WorkingTree
		tr.cli("check-config", tr.path("fuseline.yaml"))
		for _, p := range tr.archivists {
			p.start()
			awaitReady(tr.t, p)
		}
		for _, p := range tr.releasedRoles() {
			install(p, tr.source)
			p.restart()
			if slices.Contains(tr.fusers, p) {
				tr.upgraded = time.Now()
			}
			tr.load.recovery(tr.t, time.Now())
		}

		tr.writeConfig()
		tr.reload(tr.roles()...)
		tr.writeAccounts()
		for _, node := range tr.nodes {
			node.signal(syscall.SIGHUP)
		}
		tr.follower.readFeed(tr.t, tr.load.clients[clientOverHTTP])
		return func() { tr.wantNoFailures(from, "a rolling upgrade") }
	}}
}
