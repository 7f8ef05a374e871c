package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Backlog is the part of a stream after some position.
type Backlog struct {
	// Records counts sequence numbers, so it includes any that were deleted.
	Records uint64
	// Oldest is when the first of them was stored, or zero if none is left.
	Oldest time.Time
	// End is the stream's last position.
	End Position
}

// End is a stream's last position.
func (b *Bus) End(ctx context.Context, name string) (Position, error) {
	stream, err := b.JS.Stream(ctx, name)
	if err != nil {
		return Position{}, fmt.Errorf("read %s: %w", name, err)
	}
	info := stream.CachedInfo()
	if !hasLeader(info) {
		return Position{}, fmt.Errorf("%s has no leader", name)
	}
	return Position{Epoch: Epoch(info), Seq: info.State.LastSeq}, nil
}

// BacklogAfter measures a stream from a position. If that is in an
// earlier stream, the whole of this one counts.
func (b *Bus) BacklogAfter(ctx context.Context, name string, p Position) (Backlog, error) {
	end, err := b.End(ctx, name)
	if err != nil {
		return Backlog{}, err
	}
	backlog := Backlog{End: end}
	if p.Epoch != backlog.End.Epoch || p.Seq > backlog.End.Seq {
		p.Seq = 0
	}
	if backlog.Records = backlog.End.Seq - p.Seq; backlog.Records == 0 {
		return backlog, nil
	}
	switch next, err := b.Stream(name).GetMsg(ctx, p.Seq+1, jetstream.WithGetMsgSubject(">")); {
	case err == nil:
		backlog.Oldest = next.Time
	case !errors.Is(err, jetstream.ErrMsgNotFound):
		return Backlog{}, fmt.Errorf("read %s: %w", name, err)
	}
	return backlog, nil
}
