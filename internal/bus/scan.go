package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// scanBatch is how many messages a scan asks for at once.
const scanBatch = 1024

// Scan hands over a stream's messages after the given sequence, in order, up to at
// least the last one that it had at the start. Their Epoch and Pending are not set.
// It ends at the first error, where Follow would wait out an outage.
func (b *Bus) Scan(ctx context.Context, name string, after uint64, handle func(Message) error) error {
	attempt, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	stream, err := b.JS.Stream(attempt, name)
	if err != nil {
		return fmt.Errorf("scan %s: %w", name, err)
	}
	info := stream.CachedInfo()
	// A work queue allows no second consumer, and a few messages are not worth one.
	if info.Config.Retention != jetstream.WorkQueuePolicy && min(info.State.Msgs, info.State.LastSeq-min(after, info.State.LastSeq)) > 16 {
		if after, err = scanInBatches(ctx, stream, after, handle); err != nil {
			return fmt.Errorf("scan %s: %w", name, err)
		}
	}
	// A consumer can report its end early, so the stream itself says where that is.
	for after < info.State.LastSeq {
		m, err := b.Next(ctx, name, ">", after)
		if errors.Is(err, ErrNotFound) {
			break
		}
		if err == nil {
			after, err = m.Seq, handle(m)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// scanInBatches gives the sequence of the last message that it handed over.
func scanInBatches(ctx context.Context, stream jetstream.Stream, after uint64, handle func(Message) error) (uint64, error) {
	attempt, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	consumer, err := stream.CreateConsumer(attempt, jetstream.ConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 10 * time.Second,
	})
	if err != nil {
		return 0, err
	}
	defer stream.DeleteConsumer(ctx, consumer.CachedInfo().Name) //nolint:errcheck // it expires anyway

	last, delivered := stream.CachedInfo().State.LastSeq, uint64(0)
	for full := true; full && after < last && ctx.Err() == nil; {
		batch, err := consumer.FetchNoWait(scanBatch)
		if err != nil {
			return 0, err
		}
		before := delivered
		for msg := range batch.Messages() {
			meta, err := msg.Metadata()
			if delivered++; err != nil || meta.Sequence.Consumer != delivered {
				return 0, errors.Join(err, fmt.Errorf("a delivery was missed: %w", context.DeadlineExceeded))
			}
			after = meta.Sequence.Stream
			if err := handle(Message{Position: Position{Seq: after}, Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data(), Time: meta.Timestamp}); err != nil {
				return 0, err
			}
		}
		// In a cluster, our server may not have heard of the new consumer yet.
		if errors.Is(batch.Error(), nats.ErrNoResponders) && delivered == 0 && Pause(attempt, 20*time.Millisecond) {
			continue
		}
		if err := batch.Error(); err != nil {
			return 0, err
		}
		full = delivered > before
	}
	return after, ctx.Err()
}

// Next reads the first message on a subject after the given sequence, or returns ErrNotFound.
func (b *Bus) Next(ctx context.Context, stream, subject string, after uint64) (Message, error) {
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	handle := b.Stream(stream)
	if handle == nil { // only another role declares it
		var err error
		if handle, err = b.JS.Stream(ctx, stream); err != nil {
			return Message{}, fmt.Errorf("read %s: %w", stream, err)
		}
	}
	msg, err := handle.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return Message{}, ErrNotFound
	}
	if err != nil {
		return Message{}, fmt.Errorf("read %s: %w", stream, err)
	}
	return Message{Position: Position{Seq: msg.Sequence}, Subject: msg.Subject, Header: msg.Header, Data: msg.Data, Time: msg.Time}, nil
}
