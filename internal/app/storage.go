package app

import (
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/records"
)

// natsAwayAlert is long enough for a server's restart.
const natsAwayAlert = 10 * time.Second

// watchStorage makes the alarm, and shows in it, in /readyz and in a metric when
// the process can store nothing. None of these waits for NATS.
func (p *Process) watchStorage() {
	direct := deliver.NewDirect(p.config, p.log)
	p.closers = append(p.closers, direct.Close)
	p.alarm, p.quorum = alerts.NewAlarm(p.id, p.bus, p.log, direct.Send), bus.NewQuorum(p.bus)

	vital := func() error { return p.lastingFaults(true) }
	p.ready.Check("disk", p.room)
	p.ready.Check("quorum", p.quorum.Check)
	p.ready.Check("streams", vital)
	promauto.With(p.registry).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "fuseline_storage_failing", Help: "1 while NATS is away or refuses some writes, or the embedded server's disk is nearly full.",
	}, func() float64 {
		if errors.Join(p.room(), p.bus.Connected(), p.quorum.Check(), vital(), p.lastingFaults(false)) != nil {
			return 1
		}
		return 0
	})

	const refused = "Requests get a 503. Those that were accepted wait, and go on by themselves"
	p.alarm.Watch(alerts.Fault{Check: p.room, Condition: records.Condition{
		Key: "disk_full", Severity: records.SeverityCritical, Summary: "The data folder's disk is nearly full, or has failed a write", Meanwhile: refused,
	}})
	p.alarm.Watch(alerts.Fault{Shared: true, Check: func() error { return errors.Join(p.quorum.Check(), vital()) }, Condition: records.Condition{
		Key: "storage_failing", Severity: records.SeverityCritical, Summary: "NATS does not store requests or verdicts", Meanwhile: refused,
	}})
	p.alarm.Watch(alerts.Fault{Shared: true, Check: func() error {
		if p.quorum.Check() == nil && vital() == nil {
			return p.lastingFaults(false)
		}
		return nil // the alert above is enough
	}, Condition: records.Condition{
		Key: "stream_failing", Severity: records.SeverityError, Summary: "NATS refuses the writes to some streams",
		Meanwhile: "Verifications go on. What cannot be stored is tried again, so webhooks, holds or audit records may be late",
	}})
	if p.broker == nil { // an embedded server is away only because of its disk
		p.alarm.Watch(alerts.Fault{For: natsAwayAlert, Check: p.reachesNATS, Condition: records.Condition{
			Key: "nats_away", Severity: records.SeverityCritical, Summary: "A process cannot reach NATS",
			Meanwhile: "It does no work. If it is an ingest, its requests get a 503",
		}})
	}
}

// WatchDisk alerts while a role waits for room on the data folder's disk.
func (w *Wiring) WatchDisk(role string, room func() error, meanwhile string) {
	if !w.Embedded { // the server's alert is about the same disk
		w.process.alarm.Watch(alerts.Fault{Check: room, Condition: records.Condition{
			Key: "disk_full/" + role, Severity: records.SeverityError, Summary: "The " + role + "'s disk is nearly full", Meanwhile: meanwhile,
		}})
	}
}

// room fails while the embedded server's disk has no room for new work.
func (p *Process) room() error {
	if p.broker == nil {
		return nil
	}
	return p.broker.Room()
}

// reachesNATS leaves out the client's own error, which is not for an outside channel.
func (p *Process) reachesNATS() error {
	if !p.bus.Conn.IsConnected() {
		return errors.New("not connected; its log and /readyz say why")
	}
	return nil
}

// lastingFaults names the streams, vital or not, that have failed for longer than an election explains.
func (p *Process) lastingFaults(vital bool) error {
	var faults []error
	for _, f := range p.bus.WriteFaults() {
		if f.Vital() == vital && f.Last.Sub(f.First) > p.bus.LongestPause() {
			faults = append(faults, fmt.Errorf("%s: %w", f.Stream, f.Err))
		}
	}
	return errors.Join(faults...)
}
