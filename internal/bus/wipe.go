package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Wipe removes a message and overwrites it in the stream's files, or returns ErrNotFound.
// The server writes the message's whole block again, so this is slow.
func (b *Bus) Wipe(ctx context.Context, stream string, seq uint64) error {
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	err := b.Stream(stream).SecureDeleteMsg(ctx, seq)
	if err == nil {
		return nil
	}
	// The client gives the server's reason only as text.
	if _, readErr := b.Stream(stream).GetMsg(ctx, seq); errors.Is(readErr, jetstream.ErrMsgNotFound) {
		return ErrNotFound
	}
	return fmt.Errorf("remove a message from %s: %w", stream, err)
}

// FillerSubject is where Roll writes to a stream. Its readers must skip these messages.
func FillerSubject(stream string) string { return "fl.filler." + stream }

const (
	// largestBlock is the size at which nats-server starts another file, at the latest.
	largestBlock = 8 << 20
	// Filler goes in small pieces with pauses between, so that requests do not wait behind it.
	fillerBytes = 128 << 10
	fillerPause = 20 * time.Millisecond
)

// Roll makes the server start a new block of a stream that has a FillerSubject.
//
// A message that was acked, replaced or trimmed stays in its block's file. The server
// drops a block that is empty, and rewrites one that is over half empty, but never the
// one that it writes to. With little traffic that can be the same block for weeks.
func (b *Bus) Roll(ctx context.Context, stream string) error {
	filler := &nats.Msg{Subject: FillerSubject(stream), Data: make([]byte, fillerBytes)}
	for written, empty := 0, false; written < largestBlock && !empty && Pause(ctx, fillerPause); written += fillerBytes {
		var err error
		empty, err = b.fill(ctx, stream, filler)
		if errors.Is(err, jetstream.ErrNoStreamResponse) && b.SetUpAgain(ctx) == nil { // the first release takes the subject away when it starts
			empty, err = b.fill(ctx, stream, filler)
		}
		if err != nil {
			return fmt.Errorf("roll %s: %w", stream, err)
		}
	}
	return ctx.Err()
}

// fill writes filler and removes it. If that leaves the stream empty, its block has gone.
func (b *Bus) fill(ctx context.Context, stream string, filler *nats.Msg) (empty bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	seq, err := b.Append(ctx, filler)
	// Archivists would miss the message, and their trim removes it. A bucket allows no deletion.
	if err != nil || stream == StreamVerdicts || stream == StreamState {
		return false, err
	}
	handle, err := b.JS.Stream(ctx, stream)
	if err != nil {
		return false, err
	}
	return handle.CachedInfo().State.Msgs == 1, handle.DeleteMsg(ctx, seq)
}
