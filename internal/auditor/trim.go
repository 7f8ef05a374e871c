package auditor

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// trim drops the oldest records that no reader needs, when that is due.
func (a *Auditor) trim(ctx context.Context) {
	released, _ := a.follower.Shown()
	upTo := released.Position
	if a.halted() != nil || upTo.Seq <= a.keep || time.Since(a.trimmedAt) < a.trimEvery {
		return
	}
	a.trimmedAt = time.Now()
	upTo.Seq -= a.keep
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	if err := a.trimTo(ctx, upTo); err != nil {
		a.Log.Warn("the record stream was not trimmed", "err", err)
	}
}

func (a *Auditor) trimTo(ctx context.Context, upTo bus.Position) error {
	stream, err := a.Bus.JS.Stream(ctx, bus.StreamRecords)
	if err != nil {
		return err
	}
	consumers := stream.ListConsumers(ctx)
	for c := range consumers.Info() {
		if c.Config.Durable != "" && (c.NumPending > 0 || c.NumAckPending > 0) {
			upTo.Seq = min(upTo.Seq, c.AckFloor.Stream)
		}
	}
	if consumers.Err() != nil || upTo == a.trimmed {
		return consumers.Err()
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(bus.SubjectRecords))
	if err != nil || bus.Epoch(info) != upTo.Epoch {
		return err
	}
	for subject, count := range info.State.Subjects {
		if count < 2 {
			continue
		}
		// A subject's last message is a breaker's present state.
		last, err := stream.GetLastMsgForSubject(ctx, subject)
		if err != nil {
			return err
		}
		below := min(upTo.Seq+1, last.Sequence)
		if below < 2 {
			continue // nothing is below 1, and the server would take it to mean everything
		}
		if err := stream.Purge(ctx, jetstream.WithPurgeSubject(subject), jetstream.WithPurgeSequence(below)); err != nil {
			return err
		}
	}
	a.trimmed = upTo
	return nil
}
