package bus

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Position is a place in a stream. The zero value is before the start.
type Position struct {
	Epoch string `json:"epoch"`
	Seq   uint64 `json:"seq"`
}

// Message is one stored message, as Follow delivers it.
type Message struct {
	Position
	Subject string
	Header  nats.Header
	Data    []byte
	Time    time.Time // when it was stored
	Pending uint64    // how many wait behind it
}

// Following says what Follow reads, and what it calls. Its functions run one at a time.
type Following struct {
	Stream   string
	Subjects []string // empty: all
	After    Position
	// LastPerSubject starts a read from the beginning with each subject's newest
	// message. It needs Subjects.
	LastPerSubject bool
	HeadersOnly    bool

	Handle func(Message) error
	// Replaced, if set, is called when the stream is not the one read so far,
	// or has been rolled back. Reading then starts at its beginning.
	Replaced func(now *jetstream.StreamInfo) error
	// Began, if set, is called once per connection, before its first message.
	Began func(*jetstream.StreamInfo)
	// CaughtUp, if set, is called once per connection, when nothing waits.
	CaughtUp func()
}

// Follow hands over a stream's messages in order and once each, through
// outages, until ctx ends (nil) or a function of f fails (its error).
func (b *Bus) Follow(ctx context.Context, f Following) error {
	for {
		err := b.followOnce(ctx, &f)
		if own, ok := errors.AsType[callerError](err); ok {
			return own.error
		}
		b.log.Debug("reading is interrupted", "stream", f.Stream, "err", err)
		if !Pause(ctx, 200*time.Millisecond) {
			return nil
		}
	}
}

// callerError tells the caller's own failure from one of NATS.
type callerError struct{ error }

func (b *Bus) followOnce(ctx context.Context, f *Following) error {
	ctx, cancel := b.UntilReconnect(ctx)
	defer cancel()
	consumer, err := b.consumerFor(ctx, f)
	if err != nil {
		return err
	}
	messages, err := consumer.Messages(jetstream.PullMaxMessages(2048),
		jetstream.PullExpiry(10*time.Second), jetstream.PullHeartbeat(time.Second))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()

	behind, pending := f.CaughtUp != nil, consumer.CachedInfo().NumPending
	for delivery := uint64(1); ; delivery++ {
		if behind && pending == 0 {
			behind = false
			f.CaughtUp()
		}
		msg, err := messages.Next()
		if err != nil {
			return err
		}
		meta, err := msg.Metadata()
		if err != nil {
			return err
		}
		if meta.Sequence.Consumer != delivery {
			return errors.New("a delivery was missed")
		}
		f.After.Seq, pending = meta.Sequence.Stream, meta.NumPending
		err = f.Handle(Message{Position: f.After, Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data(), Time: meta.Timestamp, Pending: pending})
		if err != nil {
			return callerError{err}
		}
	}
}

func (b *Bus) consumerFor(ctx context.Context, f *Following) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	stream, err := b.JS.Stream(ctx, f.Stream)
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	if !hasLeader(info) {
		return nil, errors.New("the stream has no leader")
	}
	if f.After.Seq > info.State.LastSeq || f.After.Epoch != "" && f.After.Epoch != Epoch(info) {
		if f.Replaced != nil {
			if err := f.Replaced(info); err != nil {
				return nil, callerError{err}
			}
		}
		f.After.Seq = 0
	}
	f.After.Epoch = Epoch(info)
	if f.Began != nil {
		f.Began(info)
	}

	c := jetstream.ConsumerConfig{
		FilterSubjects: f.Subjects, HeadersOnly: f.HeadersOnly, AckPolicy: jetstream.AckNonePolicy,
		MemoryStorage: true, Replicas: 1, InactiveThreshold: 30 * time.Second,
	}
	switch {
	case f.After.Seq > 0:
		c.DeliverPolicy, c.OptStartSeq = jetstream.DeliverByStartSequencePolicy, f.After.Seq+1
	case f.LastPerSubject:
		c.DeliverPolicy = jetstream.DeliverLastPerSubjectPolicy
	}
	return stream.CreateConsumer(ctx, c)
}

// UntilReconnect ends when ctx does or the connection comes back, since a pull
// made on the old connection is never answered.
func (b *Bus) UntilReconnect(ctx context.Context) (context.Context, context.CancelFunc) {
	return Until(ctx, b.Reconnected())
}
