package history

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

// WipeReader tells the holes that erasures make in the verdict stream from a loss. It decodes
// each erasure once, even across errors, so ask it about holes in their order. The zero value is ready.
type WipeReader struct {
	// named are the sequences, in order, that the erasures up to read have wiped.
	named []uint64
	read  uint64
	// readAt is when the erasure at read was stored.
	readAt time.Time
}

// Count is how many of the sequences from first, and before end, an erasure names. It stops at enough.
func (r *WipeReader) Count(ctx context.Context, b *bus.Bus, first, end, enough uint64) (uint64, error) {
	if holds, err := r.holds(ctx, b, first); err != nil {
		return 0, err
	} else if !holds {
		*r = WipeReader{read: first - 1}
	}
	for {
		from, _ := slices.BinarySearch(r.named, first)
		r.named = r.named[from:]
		count, _ := slices.BinarySearch(r.named, end)
		if uint64(count) >= enough {
			return enough, nil
		}
		m, err := b.Next(ctx, bus.StreamVerdicts, subjectErasure, r.read)
		if errors.Is(err, bus.ErrNotFound) {
			return uint64(count), nil
		} else if err != nil {
			return 0, err
		}
		if e, err := Decode(m); err == nil && len(e.Erasure.Wipes) > 0 { // the follower reports one that cannot be read
			r.named = append(r.named, e.Erasure.Wipes...)
			slices.Sort(r.named)
			r.named = slices.Compact(r.named)
		}
		r.read, r.readAt = m.Seq, m.Time
	}
}

// holds reports whether r has read beyond a sequence, and the stream has not since lost that part of its end.
func (r *WipeReader) holds(ctx context.Context, b *bus.Bus, seq uint64) (bool, error) {
	if r.read <= seq {
		return false, nil
	}
	m, err := b.Next(ctx, bus.StreamVerdicts, subjectErasure, r.read-1)
	if errors.Is(err, bus.ErrNotFound) {
		return false, nil
	}
	return err == nil && m.Seq == r.read && m.Time.Equal(r.readAt), err
}
