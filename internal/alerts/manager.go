package alerts

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/jobs"
)

const (
	kindIncident = "incident"
	consumerName = "alerts"
	// recordTimeout is well under ackWait, so that a fuser has given up on a record
	// before NATS hands it to another.
	recordTimeout = 3 * time.Second
	ackWait       = 5 * time.Second
	fetchWait     = 5 * time.Second
	// rereadAfterLoss covers the records that were stored between a loss and its discovery.
	rereadAfterLoss = time.Minute
)

// Notify stores a notice for every channel of its audience, to be sent after the
// notice with the id after. It may be called again with the same notice.
type Notify func(ctx context.Context, n Notice, to *Audience, after string) error

// Deps is what a Manager uses.
type Deps struct {
	Bus    *bus.Bus
	Config *config.Live
	Jobs   *jobs.Store
	Runner *jobs.Runner
	Log    *slog.Logger
	Notify Notify
	// MayLack reports whether other processes may have channels that a config lacks.
	MayLack func(*config.Config) bool
}

// Manager keeps the incidents. Every fuser runs one, and they share the work.
type Manager struct {
	bus     *bus.Bus
	config  *config.Live
	store   *jobs.Store
	log     *slog.Logger
	notify  Notify
	mayLack func(*config.Config) bool
}

// NewManager adds its handler to the runner.
func NewManager(d Deps) *Manager {
	m := &Manager{bus: d.Bus, config: d.Config, store: d.Jobs, log: d.Log, notify: d.Notify, mayLack: d.MayLack}
	d.Runner.Handle(kindIncident, jobs.Options{Seats: 4, Graceful: true}, m.advance)
	return m
}

// Run feeds the record stream to the incidents until ctx ends.
func (m *Manager) Run(ctx context.Context) error {
	for {
		err := m.consume(ctx)
		if !bus.Pause(ctx, 500*time.Millisecond) {
			return nil
		}
		m.log.Debug("reading for alerts was interrupted", "err", err)
	}
}

func (m *Manager) consume(ctx context.Context) error {
	ctx, cancel := m.bus.UntilReconnect(ctx)
	defer cancel()
	consumer, err := m.consumer(ctx)
	for err == nil && ctx.Err() == nil && !m.bus.Outdated(consumer) {
		wait, cancel := context.WithTimeout(ctx, fetchWait)
		var msg jetstream.Msg
		msg, err = consumer.Next(jetstream.FetchContext(wait))
		cancel()
		if err == nil {
			err = m.handleRecord(ctx, msg)
		} else if ctx.Err() == nil {
			// Nothing came. A consumer that NATS has lost looks the same, so make sure
			// that it exists.
			consumer, err = m.consumer(ctx)
		}
	}
	return err
}

// consumer hands the fleet one record at a time, which keeps them in order.
func (m *Manager) consumer(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	config := jetstream.ConsumerConfig{
		Durable: consumerName, FilterSubjects: []string{bus.SubjectTransitions, bus.SubjectConditions},
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: 1,
	}
	if lostAt := m.bus.LostAt(bus.StreamRecords); !lostAt.IsZero() {
		config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, new(lostAt.Add(-rereadAfterLoss))
	}
	if err := m.bus.DropOutdated(ctx, bus.StreamRecords, consumerName); err != nil {
		return nil, err
	}
	consumer, err := m.bus.JS.Consumer(ctx, bus.StreamRecords, consumerName)
	if !errors.Is(err, jetstream.ErrConsumerNotFound) {
		return consumer, err
	}
	return m.bus.JS.CreateConsumer(ctx, bus.StreamRecords, config)
}

func (m *Manager) handleRecord(ctx context.Context, msg jetstream.Msg) error {
	ctx, cancel := context.WithTimeout(ctx, recordTimeout)
	defer cancel()
	var record bus.Record
	var all []alertChange
	err := bus.RecordFormat.Decode(msg.Headers(), msg.Data(), &record)
	if errors.Is(err, bus.ErrNewerFormat) {
		return err // leave it for a fuser of the later release
	}
	if err == nil {
		all, err = changesOf(record, m.config.Get())
	}
	if err != nil {
		m.log.Error("a record cannot be read, and raises no alert", "subject", msg.Subject(), "err", err)
		return msg.Term()
	}
	for _, n := range all {
		if err := m.observe(ctx, n); err != nil {
			return errors.Join(err, msg.Nak())
		}
	}
	return msg.Ack()
}

func (m *Manager) observe(ctx context.Context, n alertChange) error {
	blank := jobs.Job{Kind: kindIncident, Key: n.incident, State: []byte("{}")}
	return m.store.ModifyOrCreate(ctx, blank, amend(func(in *incident) bool {
		in.Key = n.incident
		return in.observe(time.Now(), n.alert)
	}))
}

// amend applies change to a job's incident. Nothing is written if it returns false.
func amend(change func(*incident) bool) func(*jobs.Job) error {
	return func(j *jobs.Job) error {
		in, err := jobs.StateOf[incident](j)
		if err != nil {
			return err
		}
		if !change(&in) {
			return jobs.ErrSkipWrite
		}
		return in.into(j)
	}
}

// advance is the handler of an incident. One run stores a notice in the job and the
// next hands it to the channels, so that a crash can repeat it but cannot lose it.
func (m *Manager) advance(ctx context.Context, j *jobs.Job) (done bool, err error) {
	in, err := jobs.StateOf[incident](j)
	if err != nil {
		return false, err
	}
	if n := in.Unsent; n != nil {
		m.log.Warn("alert", "status", n.Status, "key", n.Key, "summary", n.Summary)
		if err := m.notify(ctx, *n, in.Audience, in.Before); err != nil {
			return false, err
		}
		// The runner drops a handler's own changes if the job was updated meanwhile.
		// The notice would then be sent twice, so it is cleared in the store.
		return false, m.store.Modify(ctx, kindIncident, "", in.Key, amend(func(in *incident) bool {
			sent := in.Unsent != nil && in.Unsent.ID == n.ID
			in.Unsent = nil
			return sent
		}))
	}
	now := time.Now()
	if status, at := in.next(now); !at.After(now) {
		if status == "" {
			return true, nil
		}
		in.makeNotice(now, status)
		cfg := m.config.Get()
		in.Audience = in.Audience.With(*in.Unsent, cfg.Alerts, m.mayLack(cfg))
	}
	return false, in.into(j)
}

// into makes the incident a job's state, due when it next has something to do.
func (in *incident) into(j *jobs.Job) (err error) {
	if j.Due = time.Now(); in.Unsent == nil {
		_, j.Due = in.next(j.Due)
	}
	j.State, err = json.Marshal(in)
	return err
}
