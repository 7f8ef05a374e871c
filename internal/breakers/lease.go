package breakers

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	leaseKey = "health.lease"
	// leasePoll is how often the holder renews and its rivals look.
	leasePoll = 400 * time.Millisecond
	// leaseTerm is how long a lease must stand still, on a rival's own clock,
	// before the rival takes it.
	leaseTerm = 2 * time.Second
)

// lease picks the consumer that works. It only saves effort: two that both
// believe they hold it compute the same transitions, and one publishes each.
type lease struct {
	kv     jetstream.KeyValue
	holder string

	held     bool
	revision uint64
	seenAt   time.Time
}

// poll takes or renews the lease if it can. While NATS is away the answer stays as it was.
func (l *lease) poll(ctx context.Context) (held bool) {
	ctx, cancel := context.WithTimeout(ctx, leaseTerm)
	defer cancel()
	current, err := l.kv.Get(ctx, leaseKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		_, err = l.kv.Create(ctx, leaseKey, []byte(l.holder))
		l.held = l.held || err == nil
		return l.held
	}
	if err != nil {
		return l.held
	}
	if current.Revision() != l.revision {
		l.revision, l.seenAt = current.Revision(), time.Now()
	}
	l.held = string(current.Value()) == l.holder
	if l.held || time.Since(l.seenAt) > leaseTerm {
		_, err = l.kv.Update(ctx, leaseKey, []byte(l.holder), l.revision)
		l.held = l.held || err == nil
	}
	return l.held
}

// release spares the rivals their wait. If it fails, they wait.
func (l *lease) release(ctx context.Context) {
	if current, err := l.kv.Get(ctx, leaseKey); err == nil && string(current.Value()) == l.holder {
		_ = l.kv.Delete(ctx, leaseKey, jetstream.LastRevision(current.Revision()))
	}
}
