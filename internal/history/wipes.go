package history

import (
	"context"
	"errors"
	"slices"

	"github.com/fuseline/fuseline/internal/bus"
)

// WipeReader tells the holes that erasures make in the verdict stream from a loss. It reads
// each erasure once, even across errors, so ask it about holes in their order. The zero value is ready.
type WipeReader struct {
	// named are the sequences, in order, that the erasures up to read have wiped.
	named []uint64
	read  uint64
}

// Count is how many of the sequences from first, and before end, an erasure names. It stops at enough.
func (r *WipeReader) Count(ctx context.Context, b *bus.Bus, first, end, enough uint64) (uint64, error) {
	for r.read = max(r.read, first-1); ; {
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
		r.read = m.Seq
	}
}
