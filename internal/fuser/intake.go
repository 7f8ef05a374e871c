package fuser

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/lanes"
)

const (
	// A dead fuser's orders go to another after ackWait.
	ackWait   = 3 * time.Second
	heartbeat = 750 * time.Millisecond

	// A pull is short, so that none is left open for long when the fuser stops or the stream gets a new leader.
	pullWait  = 250 * time.Millisecond
	pullBatch = 64
	// The next pull is made when this many of a batch are still to come, so that
	// orders never wait for one.
	pullOverlap = 8

	// storePause is how often a fuser that cannot store verdicts looks whether it can again.
	storePause = 50 * time.Millisecond

	// maxInHand is a backstop behind admission, for lanes other than P0.
	maxInHand = 20_000
	// Orders that are already late start a few at a time, or they would spend
	// their new deadline waiting for seats and come out thin.
	maxLateStarting = 4
)

// task is an order that this fuser has taken.
type task struct {
	msg   jetstream.Msg
	place place
	order *verification.Order
	taken time.Time
	// arrived is when the ingest received the request, by this machine's clock.
	arrived time.Time
	// late is set if it gets a new deadline, and redelivered if a fuser has had it before.
	late, redelivered bool
}

type place struct {
	class lanes.Class
	seq   uint64
}

// intake pulls orders, and sends a heartbeat for each until it is done. It never
// prefetches: an order in the client's buffer gets no heartbeat, so it would go to
// a second fuser after ackWait, and its providers would be paid twice.
type intake struct {
	f         *Fuser
	consumers [lanes.Classes]jetstream.Consumer
	tasks     sync.WaitGroup

	mu           sync.Mutex
	inHand       map[place]*task
	backlog      [lanes.Classes][]*task
	turns        *lanes.RoundRobin
	lateStarting int
}

func newIntake(f *Fuser) *intake {
	return &intake{f: f, inHand: map[place]*task{}, turns: lanes.NewRoundRobin(f.Config.Get().Admission.Weights)}
}

func (in *intake) prepare(ctx context.Context) (err error) {
	for _, class := range in.f.Lanes {
		if in.consumers[class], err = in.consumer(ctx, class); err != nil {
			return err
		}
	}
	return nil
}

func (in *intake) consumer(ctx context.Context, class lanes.Class) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	if err := in.f.Bus.DropOutdated(ctx, bus.LaneStream(class), class.String()); err != nil {
		return nil, fmt.Errorf("set up lane %s: %w", class, err)
	}
	consumer, err := in.f.Bus.JS.CreateOrUpdateConsumer(ctx, bus.LaneStream(class), jetstream.ConsumerConfig{
		Durable: class.String(), FilterSubject: bus.LaneSubject(class, "*"),
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: ackWait, MaxAckPending: -1,
	})
	if err != nil {
		return nil, fmt.Errorf("set up lane %s: %w", class, err)
	}
	return consumer, nil
}

// run pulls until taking ends, and works until it is done or working ends.
func (in *intake) run(taking, working context.Context) {
	beating, stopBeating := context.WithCancel(working)
	var beats, pulls sync.WaitGroup
	beats.Go(func() { in.beat(beating) })
	for _, class := range in.f.Lanes {
		pulls.Go(func() { in.pullLane(taking, working, class) })
	}
	pulls.Wait()
	in.tasks.Wait()
	stopBeating()
	beats.Wait()
}

func (in *intake) pullLane(taking, working context.Context, class lanes.Class) {
	var tails sync.WaitGroup
	defer tails.Wait()
	for working.Err() == nil {
		stopping := taking.Err() != nil
		if stopping && (!in.f.Alone || in.f.Bus.Connected() != nil) {
			return
		}
		if in.f.connectivity.cutOff.Load() && !stopping || !in.hasRoom(class) {
			bus.Pause(working, 2*time.Millisecond)
			continue
		}
		if !in.f.canStore() {
			bus.Pause(working, storePause)
			continue
		}
		pulled, err := in.pull(working, class, stopping, &tails)
		if stopping && pulled == 0 {
			return
		}
		if (err != nil || in.f.Bus.Outdated(in.consumers[class])) && bus.Pause(taking, 100*time.Millisecond) {
			in.f.Log.Debug("a lane is set up again", "lane", class, "err", err)
			if consumer, err := in.consumer(taking, class); err == nil { // it may have been deleted
				in.consumers[class] = consumer
			}
		}
	}
}

func (in *intake) hasRoom(class lanes.Class) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.backlog[class]) < pullBatch/2 && (class == lanes.P0 || len(in.inHand) < maxInHand)
}

// pull takes a batch of orders, and returns when the next pull is due. That may be before
// the batch has ended: a goroutine in tails then takes the rest.
func (in *intake) pull(working context.Context, class lanes.Class, onlyWaiting bool, tails *sync.WaitGroup) (pulled int, err error) {
	var batch jetstream.MessageBatch
	if onlyWaiting {
		batch, err = in.consumers[class].FetchNoWait(pullBatch)
	} else {
		batch, err = in.consumers[class].Fetch(pullBatch, jetstream.FetchMaxWait(pullWait))
	}
	if err != nil {
		return 0, err
	}
	for msg := range batch.Messages() {
		in.take(working, class, msg)
		if pulled++; pulled == pullBatch-pullOverlap && in.hasRoom(class) {
			tails.Go(func() {
				for msg := range batch.Messages() {
					in.take(working, class, msg)
				}
			})
			return pulled, nil
		}
	}
	return pulled, batch.Error()
}

func (in *intake) take(working context.Context, class lanes.Class, msg jetstream.Msg) {
	meta, err := msg.Metadata()
	if err != nil {
		return
	}
	order, err := in.f.orders.Decode(msg.Headers(), msg.Data())
	if err != nil {
		in.f.Log.Error("an order cannot be read", "lane", class, "sequence", meta.Sequence.Stream, "err", err)
		if errors.Is(err, bus.ErrNewerFormat) {
			_ = msg.NakWithDelay(time.Second) // for an upgraded fuser; if this is lost, ackWait does the same
		} else {
			_ = msg.Term() // no release wrote it; if this is lost, it is delivered again
		}
		return
	}
	t := &task{msg: msg, place: place{class, meta.Sequence.Stream}, order: order, taken: time.Now(), redelivered: meta.NumDelivered > 1}
	inLane := in.f.Peers.Clock(bus.LaneStream(class)).At(t.taken).Sub(meta.Timestamp)
	age := verdicts.AgeWhenStored(msg.Headers()) + max(inLane, 0)
	t.arrived, t.late = t.taken.Add(-age), order.Late(order.Received.Add(age))
	in.f.Peers.SawOrder(order.Ingest, order.Plan.ConfigHash, t.arrived)

	in.mu.Lock()
	defer in.mu.Unlock()
	if held := in.inHand[t.place]; held != nil && held.msg.Subject() == msg.Subject() {
		return // a redelivery of an order that is still in work here
	}
	in.inHand[t.place] = t
	in.tasks.Add(1)
	if !t.late {
		in.f.workers.Go(func() { in.work(working, t) })
		return
	}
	in.backlog[class] = append(in.backlog[class], t)
	in.startLate(working)
}

// startLate serves the backlog: P0 first, the others by weight. It needs the lock.
func (in *intake) startLate(working context.Context) {
	for in.lateStarting < maxLateStarting {
		class, found := lanes.P0, len(in.backlog[lanes.P0]) > 0
		if !found {
			class, found = in.turns.Next(func(c lanes.Class) bool { return len(in.backlog[c]) > 0 })
		}
		if !found {
			return
		}
		t := in.backlog[class][0]
		in.backlog[class] = in.backlog[class][1:]
		in.lateStarting++
		in.f.workers.Go(func() { in.work(working, t) })
	}
}

func (in *intake) work(working context.Context, t *task) {
	defer in.tasks.Done()
	started := sync.OnceFunc(func() {
		in.f.reporter.Started(t.order.Ingest, t.order.Ticket)
		if t.late {
			in.mu.Lock()
			defer in.mu.Unlock()
			in.lateStarting--
			in.startLate(working)
		}
	})
	for !in.f.canStore() && bus.Pause(working, storePause) {
	}
	err := working.Err()
	if err == nil {
		err = in.f.runOrder(working, t, started)
	}
	started()

	in.mu.Lock()
	delete(in.inHand, t.place)
	in.mu.Unlock()
	// If either is lost, the order is delivered again and its verdict is found.
	if err != nil {
		in.f.Log.Warn("an order goes back to its lane", "tenant", t.order.Tenant, "err", err)
		_ = t.msg.NakWithDelay(time.Second)
		return
	}
	_ = t.msg.Ack()
}

func (in *intake) beat(ctx context.Context) {
	var due []jetstream.Msg
	for bus.Pause(ctx, heartbeat) {
		due = due[:0]
		in.mu.Lock()
		for _, t := range in.inHand {
			if time.Since(t.taken) > heartbeat {
				due = append(due, t.msg)
			}
		}
		in.mu.Unlock()
		for _, msg := range due {
			_ = msg.InProgress() // the next beat tries again
		}
	}
}
