package history

import (
	"context"
	"errors"
	"slices"

	"github.com/fuseline/fuseline/internal/bus"
)

// Wipes are sequences of the verdict stream, in order. They tell an erasure's holes from a loss.
type Wipes []uint64

// WipesAfter gives all those after a sequence that the erasures in the stream name.
func WipesAfter(ctx context.Context, b *bus.Bus, seq uint64) (all Wipes, _ error) {
	for read := seq; ; {
		m, err := b.Next(ctx, bus.StreamVerdicts, subjectErasure, read)
		if errors.Is(err, bus.ErrNotFound) {
			slices.Sort(all)
			return slices.Compact(all).from(seq + 1), nil
		} else if err != nil {
			return nil, err
		}
		if e, err := Decode(m); err == nil { // the follower reports one that cannot be read
			all = append(all, e.Erasure.Wipes...)
		}
		read = m.Seq
	}
}

// Cover reports whether they include each of the n sequences from first on.
func (w Wipes) Cover(first, n uint64) bool {
	return uint64(len(w.from(first))-len(w.from(first+n))) == n
}

func (w Wipes) from(seq uint64) Wipes {
	i, _ := slices.BinarySearch(w, seq)
	return w[i:]
}
