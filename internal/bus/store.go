package bus

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/wire"
)

// What a write or read can come to. After any other error from a write, the
// message may or may not be stored.
var (
	ErrConflict  = errors.New("another write came first")
	ErrNotStored = errors.New("not stored")
	ErrNotFound  = errors.New("not found")
)

// Append stores a message and returns its sequence. A failure is logged, and makes
// the stream Failing.
func (b *Bus) Append(ctx context.Context, msg *nats.Msg) (uint64, error) {
	outages := b.Outages()
	seq, err := b.publish(ctx, msg)
	if err == nil || b.Outages() == outages { // an answer that was lost with the connection is not the stream's fault
		b.noteWrite(msg.Subject, err)
	}
	return seq, err
}

func (b *Bus) publish(ctx context.Context, msg *nats.Msg) (uint64, error) {
	for {
		ack, err := b.JS.PublishMsg(ctx, msg, jetstream.WithRetryAttempts(0))
		if err == nil {
			return ack.Sequence, nil
		}
		refusal, refused := errors.AsType[*jetstream.APIError](err)
		switch {
		case refused && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequenceConstant:
			// A rival write is only in flight, and may yet fail.
			if !Pause(ctx, 2*time.Millisecond) {
				return 0, fmt.Errorf("a rival write is unsettled: %w", ctx.Err())
			}
		case refused && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence:
			return 0, ErrConflict
		case refused, errors.Is(err, jetstream.ErrNoStreamResponse),
			errors.Is(err, nats.ErrReconnectBufExceeded), errors.Is(err, nats.ErrMaxPayload):
			return 0, fmt.Errorf("%w: %w", ErrNotStored, err)
		default:
			return 0, fmt.Errorf("write unconfirmed: %w", err)
		}
	}
}

// Put stores a message only if the last one on its subject has the sequence
// last, and otherwise returns ErrConflict. Zero means that there is none.
func (b *Bus) Put(ctx context.Context, msg *nats.Msg, last uint64) (uint64, error) {
	msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(last, 10))
	return b.Append(ctx, msg)
}

// FailedWrite adds to err the answer for a caller whose request, with this id,
// could not be written; [wire.AsProblem] gives it. A 503 promises that nothing was
// stored, so only ErrNotStored gets one. Anything else is a 504, which tells the
// caller to ask again with the same id.
func FailedWrite(id string, err error) error {
	problem := wire.Timeout(id)
	if errors.Is(err, ErrNotStored) {
		problem = wire.StoreUnreachable()
	}
	return fmt.Errorf("%w: %w", problem, err)
}

// Last reads a subject's newest message from the stream's leader, so it sees
// every confirmed write. It returns ErrNotFound when there is none.
func (b *Bus) Last(ctx context.Context, stream, subject string) (*jetstream.RawStreamMsg, error) {
	msg, err := b.Stream(stream).GetLastMsgForSubject(ctx, subject)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", stream, err)
	}
	return msg, nil
}
