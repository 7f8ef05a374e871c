//go:build linux && fleet

package fleettest

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// pauseFor outlasts the lane's ack wait and the health consumer's lease, so a
// paused process wakes to find its work taken over.
const pauseFor = 3500 * time.Millisecond

func killed(p *process) (heal func()) {
	p.kill()
	return p.start
}

func paused(p *process) (heal func()) {
	p.signal(syscall.SIGSTOP)
	time.Sleep(pauseFor)
	return func() { p.signal(syscall.SIGCONT) }
}

func (tr *trial) kill(p *process) fault {
	return fault{name: "kill " + p.name, aim: roleAim, strike: func() func() { return killed(p) }}
}

func (tr *trial) pause(p *process) fault {
	return fault{name: "pause " + p.name, aim: roleAim, strike: func() func() { return paused(p) }}
}

func (tr *trial) killLeader(stream string) fault {
	return fault{name: "kill the leader of " + stream, aim: nodeAim, strike: func() func() { return killed(tr.leaderOf(stream)) }}
}

func (tr *trial) pauseLeader(stream string) fault {
	return fault{name: "pause the leader of " + stream, aim: nodeAim, strike: func() func() { return paused(tr.leaderOf(stream)) }}
}

// cutLeader cuts a node off from its peers but not from its clients. The roles
// have to notice by themselves that it is of no use. A tenant has nothing to
// notice it by but "no responders", so the test moves its connection.
func (tr *trial) cutLeader(stream string) fault {
	return fault{name: "cut off the leader of " + stream, aim: nodeAim, strike: func() func() {
		node := tr.leaderOf(stream)
		tr.cut(node, linkSilent)
		if tr.load.conn.ConnectedServerName() == node.name {
			_ = tr.load.conn.ForceReconnect() // it is open
		}
		if tr.observer.Conn.ConnectedServerName() == node.name {
			_ = tr.observer.Conn.ForceReconnect()
		}
		return func() { tr.cut(node, linkUp) }
	}}
}

// unready succeeds if the process answers that it should get no traffic.
func unready(p *process) error {
	err := p.ready()
	if statusOf(err) == http.StatusServiceUnavailable {
		return nil
	}
	return errors.Join(errors.New("/readyz is not 503"), err)
}

func (tr *trial) stopNATS(lasting time.Duration) fault {
	return tr.loseQuorum(fmt.Sprint("stop all of NATS for ", lasting), lasting, func() []*process { return tr.nodes })
}

// loseTwoNodes leaves one that either led the lanes or did not.
func (tr *trial) loseTwoNodes(sparingLeader bool) fault {
	name := map[bool]string{true: "kill two nodes, but not the leader of ", false: "kill two nodes, with the leader of "}[sparingLeader]
	return tr.loseQuorum(name+bus.StreamLanes, 2*time.Second, func() []*process {
		left := tr.leaderOf(bus.StreamLanes)
		if !sparingLeader {
			left = except(tr.nodes, left)[0]
		}
		return except(tr.nodes, left)
	})
}

func (tr *trial) loseQuorum(name string, lasting time.Duration, victims func() []*process) fault {
	return fault{name: name, aim: nodeAim, strike: func() func() {
		nodes := victims()
		for _, node := range nodes {
			node.kill()
		}
		for _, p := range tr.roles() {
			await(tr.t, p.name+" to go unready", func() error { return unready(p) })
		}
		tr.wantQuick503s(lasting, "without NATS")
		for _, p := range tr.roles() {
			if _, err := get("http://"+p.host+adminPort+"/healthz", ""); err != nil || unready(p) != nil {
				tr.t.Errorf("without NATS, %s should be alive and unready: /healthz %v, /readyz %v", p.name, err, p.ready())
			}
		}
		for _, node := range nodes {
			node.start()
		}
		return nil
	}}
}

// wantQuick503s watches the requests that are sent from now on.
func (tr *trial) wantQuick503s(lasting time.Duration, when string) {
	from := time.Now()
	time.Sleep(lasting + *troubleAfter)
	until, refused := time.Now().Add(-*troubleAfter), 0
	if err := tr.load.failures(from, func(e entry) bool {
		if e.retries() || e.started.Before(from) || e.started.After(until) {
			return false
		}
		refused++
		return e.status != http.StatusServiceUnavailable || e.ended.Sub(e.started) > *troubleAfter
	}); err != nil || refused == 0 {
		tr.t.Errorf("%s, each of %d requests should get a quick 503: %v", when, refused, err)
	}
}

func (tr *trial) wantNoFailures(since time.Time, cause string) {
	tr.t.Helper()
	if err := tr.load.failures(since, func(e entry) bool { return e.retries() && e.err != nil }); err != nil {
		tr.t.Errorf("%s failed the Go client: %v", cause, err)
	}
}

func (tr *trial) restartEach(processes []*process) (heal func()) {
	from := time.Now()
	for _, p := range shuffled(tr.random, slices.Clone(processes)) {
		p.restart()
	}
	return func() { tr.wantNoFailures(from, "a rolling restart") }
}

func (tr *trial) rollingRestart() fault {
	return fault{name: "restart the roles in turn", aim: roleAim, strike: func() func() { return tr.restartEach(tr.roles()) }}
}

func (tr *trial) rollingNATSRestart() fault {
	return fault{name: "restart the nodes in turn", aim: 3 * nodeAim, strike: func() func() { return tr.restartEach(tr.nodes) }}
}

// cutFuser leaves one fuser able to reach NATS but no provider. The audit log
// is later checked for breakers that opened because of it.
func (tr *trial) cutFuser(p *process, state linkState) fault {
	how := map[linkState]string{linkSilent: "silently", linkResetting: "with resets"}[state]
	return fault{name: fmt.Sprintf("cut %s off from the providers, %s", p.name, how), aim: roleAim, strike: func() func() {
		tr.cut(p, state)
		took := await(tr.t, p.name+" to see that it is cut off", func() error { return unready(p) })
		tr.t.Logf("%s went unready after %s", p.name, seconds(took))
		from := time.Now().Add(*troubleAfter)
		return func() {
			// Any request that it still took would be decided without providers.
			time.Sleep(time.Until(from.Add(*troubleAfter)))
			if err := tr.load.failures(from, func(e entry) bool {
				return e.started.After(from) && e.verdict != nil && e.verdict.Coverage == 0
			}); err != nil {
				tr.t.Errorf("%s went on taking work: %v", p.name, err)
			}
			for _, other := range except(tr.fusers, p) {
				if err := other.ready(); err != nil {
					tr.t.Errorf("%s went unready along with %s: %v", other.name, p.name, err)
				}
			}
			tr.cut(p, linkUp)
		}
	}}
}

// secondAuditor starts one with an empty folder, while the real one is away
// and so cannot defend its log. The log is later checked for gaps and forks.
func (tr *trial) secondAuditor() fault {
	return fault{name: "start a second auditor", aim: roleAim, strike: func() func() {
		tr.auditor.stop()
		second := tr.addRole("second-auditor", "auditor", "http://"+tr.auditor.host+unusedPort)
		second.start()
		return func() {
			if second.ready() == nil {
				tr.t.Error("the second auditor says that it is ready")
			}
			if checkpoint, err := get("http://"+second.host+adminPort+"/admin/v1/audit/checkpoint", operatorToken); err == nil {
				tr.t.Errorf("the second auditor signed a checkpoint: %s", checkpoint)
			}
			tr.auditor.start()
		}
	}}
}
