package bus

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// lossSignals has a channel for each stream that somebody waits on. The zero value is ready.
type lossSignals struct {
	mu       sync.Mutex
	byStream map[string]chan struct{}
	foundAt  map[string]time.Time
}

// Lost is closed when this process next learns that a stream has lost messages.
func (b *Bus) Lost(stream string) <-chan struct{} {
	b.losses.mu.Lock()
	defer b.losses.mu.Unlock()
	if b.losses.byStream == nil {
		b.losses.byStream = map[string]chan struct{}{}
	}
	if b.losses.byStream[stream] == nil {
		b.losses.byStream[stream] = make(chan struct{})
	}
	return b.losses.byStream[stream]
}

// LostAt is when the stream's latest loss that this process was told of was found, or zero.
func (b *Bus) LostAt(stream string) time.Time {
	b.losses.mu.Lock()
	defer b.losses.mu.Unlock()
	return b.losses.foundAt[stream]
}

// NoteLoss closes the stream's Lost.
func (b *Bus) NoteLoss(stream string, foundAt time.Time) {
	b.losses.mu.Lock()
	defer b.losses.mu.Unlock()
	if b.losses.foundAt == nil {
		b.losses.foundAt = map[string]time.Time{}
	}
	b.losses.foundAt[stream] = foundAt
	if waiting := b.losses.byStream[stream]; waiting != nil {
		close(waiting)
		delete(b.losses.byStream, stream)
	}
}

// Outdated reports whether a consumer was made before its stream's latest loss, and so must be
// made again. A stream that has lost its end gives those sequences to new messages, and a
// consumer that has had them passes over the new ones in silence.
func (b *Bus) Outdated(c jetstream.Consumer) bool {
	info := c.CachedInfo()
	return info.Created.Before(b.LostAt(info.Stream))
}

// DropOutdated deletes a durable consumer if it is Outdated.
func (b *Bus) DropOutdated(ctx context.Context, stream, name string) error {
	if b.LostAt(stream).IsZero() {
		return nil
	}
	consumer, err := b.JS.Consumer(ctx, stream, name)
	if err == nil && b.Outdated(consumer) {
		err = b.JS.DeleteConsumer(ctx, stream, name)
	}
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		return nil
	}
	return err
}
