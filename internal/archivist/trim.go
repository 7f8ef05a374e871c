package archivist

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// trim gives the stream the limits that the roster calls for. If it has them already, trim
// purges it once, and no further than the roster allows.
func (a *Archivist) trim(ctx context.Context, r bus.Roster) error {
	ctx, cancel := context.WithTimeout(ctx, checkEvery)
	defer cancel()
	stream, err := a.Bus.JS.Stream(ctx, bus.StreamVerdicts)
	if err != nil {
		return err
	}
	info := stream.CachedInfo()
	if bounded := info.Config.MaxMsgs > 0; bounded != r.Upgrading {
		return a.Bus.SetUpAgain(ctx)
	}
	first := max(info.State.FirstSeq, 1)
	if !r.Trimming || bus.Epoch(info) != r.Trimmed.Epoch || first > r.Trimmed.Seq {
		return nil
	}
	size := purgeSize(info.State.Msgs, r.Trimmed.Seq+1-first)
	if size == 0 {
		return nil
	}
	return stream.Purge(ctx, jetstream.WithPurgeSequence(first+size))
}

// purgeSize is how many to take now from a stream that holds so many, and may lose so many.
//
// A purge stops the stream's writers while NATS writes an index of every subject that is left,
// which takes about a second for 2 million. So a backlog goes a third at a time: smaller parts
// would each stop them almost as long, and a larger one would outlast a request's deadline.
func purgeSize(held, allowed uint64) uint64 {
	const backlog = 150_000
	switch third := held / 3; {
	case held < backlog:
		return allowed
	case allowed < third:
		return 0
	default:
		return third
	}
}
