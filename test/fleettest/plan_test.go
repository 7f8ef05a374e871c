//go:build linux && fleet

package fleettest

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// mixedFaults is how many faults each seed has in a mixed run.
const mixedFaults = 20

// stage says when in a run a fault can come.
type stage int

const (
	upgrading stage = iota - 1 // the fleet must have started on a release
	anyTime
	// By then the stream has been trimmed, and afterwards the archive that was thrown
	// away holds the trim back until it is given up for dead.
	emptying
	losing // data is lost, so the ledger is checked first
)

// kind is one kind of fault, with each of its victims.
type kind struct {
	name   string
	stage  stage
	faults []fault
}

func each[T any](victims []T, f func(T) fault) (faults []fault) {
	for _, victim := range victims {
		faults = append(faults, f(victim))
	}
	return faults
}

func shuffled[T any](random *rand.Rand, items []T) []T {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

func pick[T any](random *rand.Rand, items ...T) T { return items[random.IntN(len(items))] }

func (tr *trial) plan() (faults []fault) {
	if *length == short {
		return slices.DeleteFunc(tr.shortPlan(), unwanted)
	}
	kinds := shuffled(tr.random, tr.catalogue())
	for _, k := range kinds {
		victims := slices.DeleteFunc(k.faults, unwanted)
		if *length == mixed && len(victims) > 0 {
			victims = []fault{pick(tr.random, victims...)}
		}
		for _, f := range victims {
			f.kind, f.stage = k.name, k.stage
			faults = append(faults, f)
		}
	}
	if *length == mixed {
		faults = faults[:min(len(faults), mixedFaults)]
	}
	slices.SortStableFunc(shuffled(tr.random, faults), func(a, b fault) int { return int(a.stage - b.stage) })
	return faults
}

func unwanted(f fault) bool { return !regexp.MustCompile(*only).MatchString(f.name) }

// shortPlan has one fault for a node, and one for each role but the archivist. The archivists are lost last.
func (tr *trial) shortPlan() []fault {
	faults := []fault{tr.rollingRestart(), tr.secondAuditor()}
	for _, role := range [][]*process{tr.ingests, tr.fusers, {tr.auditor}} {
		faults = append(faults, pick(tr.random, tr.kill, tr.pause)(pick(tr.random, role...)))
	}
	faults = append(faults, pick(tr.random, tr.killLeader, tr.cutLeader)(pick(tr.random, bus.StreamLanes, bus.StreamVerdicts)),
		tr.stopNATS(2*time.Second), tr.cutFuser(pick(tr.random, tr.fusers[:2]...), pick(tr.random, linkSilent, linkResetting)))
	return append(shuffled(tr.random, faults), tr.loseArchivists())
}

// catalogue has every kind of fault that this machine can cause.
func (tr *trial) catalogue() []kind {
	streams := []string{bus.StreamLanes, bus.StreamVerdicts, bus.StreamOutcomes, bus.StreamRecords}
	auditor, outage := []*process{tr.auditor}, 5*time.Second
	if *length == long {
		outage = 150 * time.Second // longer than the NATS client tries by default
	}
	return slices.Concat([]kind{
		{"kill an ingest", anyTime, each(tr.ingests, tr.kill)},
		{"kill a fuser", anyTime, each(tr.fusers, tr.kill)},
		{"kill the auditor", anyTime, each(auditor, tr.kill)},
		{"kill an archivist", anyTime, each(each(tr.archivists, tr.kill), tr.withHistoryServed)},
		{"pause an ingest", anyTime, each(tr.ingests, tr.pause)},
		{"pause a fuser", anyTime, each(tr.fusers, tr.pause)},
		{"pause the auditor", anyTime, each(auditor, tr.pause)},
		{"pause an archivist", anyTime, each(each(tr.archivists, tr.pause), tr.withHistoryServed)},
		{"freeze a fuser", anyTime, []fault{tr.freezeFuser(pick(tr.random, tr.fusers[:2]...))}},
		{"cut a fuser off, silently", anyTime, each(tr.fusers, func(p *process) fault { return tr.cutFuser(p, linkSilent) })},
		{"cut a fuser off, with resets", anyTime, each(tr.fusers, func(p *process) fault { return tr.cutFuser(p, linkResetting) })},
		{"start a second auditor", anyTime, []fault{tr.secondAuditor()}},
		{"restart the roles in turn", anyTime, []fault{tr.rollingRestart()}},
		{"reload only some roles", anyTime, []fault{tr.reloadFirst(tr.ingests...), tr.reloadFirst(tr.ingests[0], tr.fusers[0])}},
		{"upgrade from a release", upgrading, []fault{tr.rollingUpgrade()}},
		{"lose both archivists", emptying, []fault{tr.loseArchivists()}},

		{"kill a leader", anyTime, each(streams, tr.killLeader)},
		{"pause a leader", anyTime, each(streams, tr.pauseLeader)},
		{"cut a leader off", anyTime, each(streams, tr.cutLeader)},
		{"lose two nodes", anyTime, each([]bool{true, false}, tr.loseTwoNodes)},
		{"lose all nodes", anyTime, []fault{tr.stopNATS(outage)}},
		{"restart the nodes in turn", anyTime, []fault{tr.rollingNATSRestart()}},
	}, tr.fileFaults(), tr.diskFaults(), tr.clockFaults())
}
