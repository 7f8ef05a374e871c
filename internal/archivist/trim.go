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
	return stream.Purge(ctx, jetstream.WithPurgeSequence(min(first+purgeSize(info.State.Msgs), r.Trimmed.Seq+1)))
}

// purgeSize is the most that one purge takes from a stream of so many messages. A purge stops
// the stream's writers while NATS writes an index of every subject that is left, so a small one
// takes almost as long as a large one. Only a backlog goes in parts, which keeps each pause short.
func purgeSize(messages uint64) uint64 { return max(messages/4, 50_000) }
