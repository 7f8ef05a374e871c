package loss

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
)

// Messages leave every stream all the time. This file tells those that the service
// removed from those that a purge or a damaged file took.

const (
	// clockSlack is how far the clocks of a cluster's nodes may differ.
	clockSlack = 5 * time.Second
	// tombstoneLooks is after how many looks a tombstone is sure to have expired. Looks are
	// counted, and not seconds, because a frozen server expires nothing.
	tombstoneLooks = 5
	// For erasingFor after an erasure, up to maxWipes jobs or requests may go without a trace.
	erasingFor = 15 * time.Minute
	maxWipes   = 8
)

// shape says how messages leave a stream.
type shape int

const (
	otherShape shape = iota
	logShape         // from the front, by a limit or a trim
	tableShape       // when another takes their subject; a tombstone then expires
	queueShape       // when they are acked
)

func shapeOf(c *jetstream.StreamConfig) shape {
	switch {
	case c.Retention == jetstream.WorkQueuePolicy:
		return queueShape
	case c.Retention != jetstream.LimitsPolicy || c.MaxBytes > 0:
		return otherShape
	case c.MaxMsgsPerSubject == 1 && c.MaxMsgs <= 0:
		return tableShape
	case c.MaxMsgsPerSubject <= 0 && !c.AllowMsgTTL && !c.AllowRollup:
		return logShape
	}
	return otherShape
}

// removed finds messages that are gone for no reason of the service's.
func (c *comparison) removed(ctx context.Context) (_ *finding, err error) {
	var missing uint64
	shape := shapeOf(&c.info.Config)
	switch shape {
	case logShape:
		missing, err = c.missingFromLog(ctx)
	case tableShape:
		missing, err = c.missingFromTable(ctx)
	case queueShape:
		missing, err = c.missingFromQueue(ctx)
	case otherShape:
	}
	mayBeWipes := shape != logShape && c.name() != bus.StreamState && missing <= maxWipes && c.was.At.Sub(c.erasedAt) < erasingFor
	if err != nil || missing == 0 || mayBeWipes {
		return nil, err
	}
	return c.lost(records.GapTruncated, missing), nil
}

func (c *comparison) missingFromLog(ctx context.Context) (uint64, error) {
	was, now := c.was, c.now
	expected := was.Msgs + now.Last - was.Last
	for _, limit := range []int64{was.MaxMsgs, now.MaxMsgs} {
		if limit > 0 {
			expected = min(expected, uint64(limit))
		}
	}
	if c.name() == bus.StreamRecords { // the auditor's trim leaves twice as many, less any that were lost before
		expected = min(expected, bus.RecordsKept/2)
	}
	// Every message up to this one may have gone.
	explained := was.First - 1
	if now.First > was.First && c.expired(was.earliestTime(now.First-1)) {
		explained = now.First - 1
	}
	missing := func() uint64 { return minus(expected, now.Msgs+explained-(was.First-1)) }
	if missing() == 0 || c.name() != bus.StreamVerdicts {
		return missing(), nil
	}

	if c.lostSince(bus.StreamState, was.At.Add(-2*clockSlack)) { // with it went the record of the trim
		return 0, nil
	}
	trimmed, err := c.Bus.TrimmedVerdicts(ctx)
	if trimmed.Epoch == now.Epoch {
		explained = max(explained, trimmed.Seq)
	}
	if err != nil || missing() == 0 {
		return 0, err
	}
	wiped, err := new(history.WipeReader).Count(ctx, c.Bus, explained+1, now.Last+1, missing())
	if err != nil {
		return 0, err
	}
	return missing() - wiped, nil
}

// earliestTime is the earliest at which the message with this sequence can have been stored.
func (k *mark) earliestTime(seq uint64) time.Time {
	switch {
	case seq > k.Last:
		return k.At
	case seq == k.Last:
		return k.LastTime
	}
	return k.FirstTime
}

func (c *comparison) expired(stored time.Time) bool {
	age := c.now.At.Sub(stored) + clockSlack
	return c.was.MaxAge > 0 && age >= c.was.MaxAge || c.now.MaxAge > 0 && age >= c.now.MaxAge
}

// missingFromTable goes by the count, which shows a loss of any age if it is larger than
// the writes since, and by the samples, which show a purge however busy the stream is.
func (c *comparison) missingFromTable(ctx context.Context) (uint64, error) {
	missing := minus(c.stillLasting(), c.now.Msgs)
	for _, s := range c.was.Samples {
		if c.expired(s.Time) || s.Local && !c.continuous() {
			continue
		}
		if _, err := c.Bus.PeekLast(ctx, c.name(), s.Subject); err == nil {
			continue
		} else if !errors.Is(err, bus.ErrNotFound) {
			return 0, err
		}
		if expired, err := c.tombstoneMayHaveExpired(ctx); err != nil || !expired {
			return max(missing, c.vanished()), err
		}
	}
	return missing, nil
}

// tombstoneMayHaveExpired reports whether one can have been written since the mark, and be gone by now.
func (c *comparison) tombstoneMayHaveExpired(ctx context.Context) (bool, error) {
	was := c.was
	if !c.info.Config.AllowMsgTTL {
		return false, nil
	}
	if !c.replicated() {
		return (c.now.Last != was.Last || !brief(c.now.began)) && (!c.continuous() || !brief(was.began)), nil
	}
	// A cluster dates a message when it is proposed. One that an election or a slow replica
	// holds up can expire as soon as it is stored, and is known only to be newer than the mark's last.
	later, err := c.askAgain(ctx)
	if err != nil {
		return false, err
	}
	allWritesAreThere := later.Last == was.Last || later.First > was.Last && later.Msgs == later.Last-was.Last
	return !allWritesAreThere && (!c.continuous() || later.At.Sub(was.LastTime) >= bus.TombstoneTTL), nil
}

func brief(since start) bool {
	// The monotonic clock stops while a machine is suspended.
	return max(time.Since(since.at), time.Since(since.at.Round(0))) < bus.TombstoneTTL
}

// vanished is about how many messages are lost, once one is known to be.
func (c *comparison) vanished() uint64 {
	if c.now.First > c.was.Last {
		return c.was.Msgs
	}
	return max(1, minus(c.was.Msgs, c.now.Msgs))
}

// stillLasting is how many of the mark's messages must be left: each write since can have ended one.
func (c *comparison) stillLasting() uint64 {
	switch was := c.was; {
	case was.MaxAge > 0 || c.now.MaxAge > 0:
		return 0
	case !c.info.Config.AllowMsgTTL:
		return was.Msgs
	case c.replicated() && !c.continuous():
		// After a crash the replicas' counts differ: see sample.Local.
		return 0
	default:
		return minus(was.Lasting, c.now.Last-was.Last)
	}
}

func (c *comparison) countLasting() {
	was, now := c.was, c.now
	if was == nil || shapeOf(&c.info.Config) != tableShape {
		return
	}
	if c.continuous() {
		now.ends = was.ends
		if now.began.at.Sub(was.began.at) >= lookEvery/2 {
			now.ends = append(slices.Clone(was.ends[max(0, len(was.ends)+1-tombstoneLooks):]), was.Last)
		}
	}
	if now.Lasting = min(c.stillLasting(), now.Msgs); len(now.ends) == tombstoneLooks {
		now.Lasting = max(now.Lasting, minus(now.Msgs, now.Last-now.ends[0]))
	}
}

// missingFromQueue finds that a message is gone although none has been delivered since it waited.
func (c *comparison) missingFromQueue(ctx context.Context) (uint64, error) {
	// A server that is killed can forget its last deliveries.
	if len(c.was.Samples) == 0 || !c.continuous() {
		return 0, nil
	}
	if _, err := c.Bus.Peek(ctx, c.name(), c.was.Samples[0].Seq); !errors.Is(err, bus.ErrNotFound) {
		return 0, err
	}
	made, _, known := c.deliveries(ctx)
	if !known || made != c.was.deliveries {
		return 0, nil
	}
	return c.vanished(), nil
}

// deliveries gives how many a stream's consumers have made, and the furthest message that any has reached.
func (c *comparison) deliveries(ctx context.Context) (made, furthest uint64, known bool) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout/4)
	defer cancel()
	stream := c.Bus.Stream(c.name())
	if stream == nil {
		return 0, 0, false
	}
	consumers, listed := stream.ListConsumers(ctx), 0
	for consumer := range consumers.Info() {
		if c.Bus.FromLeader(consumer.Cluster) {
			made, furthest, listed = made+consumer.Delivered.Consumer, max(furthest, consumer.Delivered.Stream), listed+1
		}
	}
	return made, furthest, consumers.Err() == nil && listed == c.info.State.Consumers
}

func (c *comparison) takeSamples(ctx context.Context) error {
	now := c.now
	var wanted []uint64
	switch shape := shapeOf(&c.info.Config); {
	case now.Msgs == 0:
	case shape == tableShape:
		wanted = slices.Compact([]uint64{now.First, now.Last})
	case shape == queueShape:
		if made, furthest, known := c.deliveries(ctx); known && furthest < now.Last {
			wanted, now.deliveries = []uint64{now.Last}, made
		}
	}
	for _, seq := range wanted {
		// Reading an old message loads its whole block.
		if c.was != nil && seq == now.First && len(c.was.Samples) > 0 && c.was.Samples[0].Seq == seq && c.continuous() {
			now.Samples = append(now.Samples, c.was.Samples[0])
			continue
		}
		msg, err := c.Bus.Peek(ctx, c.name(), seq)
		if errors.Is(err, bus.ErrNotFound) {
			continue
		} else if err != nil {
			return err
		}
		if msg.Header.Get(jetstream.MsgTTLHeader) == "" && msg.Subject != bus.FillerSubject(c.name()) {
			// The last message has had no tombstone, and one from this term has seen no crash.
			local := c.info.Config.AllowMsgTTL && seq != now.Last && msg.Time.Before(now.term.since)
			now.Samples = append(now.Samples, sample{seq, msg.Subject, msg.Time.UTC(), local})
		}
	}
	return nil
}
