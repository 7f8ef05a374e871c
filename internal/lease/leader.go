package lease

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// releaseTimeout bounds how long giving up a lease can delay a shutdown.
const releaseTimeout = 500 * time.Millisecond

// Lead competes for the lease under a key of the state bucket until ctx ends, and
// runs work whenever this process holds it. The context of work ends when the lease
// is lost. If work returns sooner, it is run again after a pause.
//
// The key's value is the holder's name and nothing else, which must be unique to
// this run of this process. A key that is missing or deleted is free.
func Lead(ctx context.Context, b *bus.Bus, key, holder string, t Timing, work func(context.Context)) {
	c := candidate{kv: b.State, key: key, holder: holder, timing: t}
	for ctx.Err() == nil {
		if c.poll(ctx) {
			leading, cancel := context.WithCancel(ctx)
			stopRenewing := t.Keep(func() bool { return c.poll(leading) }, cancel)
			work(leading)
			cancel()
			stopRenewing()
		}
		bus.Pause(ctx, t.RenewEvery)
	}
	if c.held && b.Connected() == nil {
		c.release(context.WithoutCancel(ctx))
	}
}

// candidate is what one process knows of a lease in the state bucket.
type candidate struct {
	kv          jetstream.KeyValue
	key, holder string
	timing      Timing

	held     bool
	revision uint64 // as last read
	expiry   time.Time
}

// poll takes or renews the lease if it can. While NATS is away the answer stays as it was.
func (c *candidate) poll(ctx context.Context) (held bool) {
	ctx, cancel := context.WithTimeout(ctx, c.timing.Length)
	defer cancel()
	current, err := c.kv.Get(ctx, c.key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		_, err = c.kv.Create(ctx, c.key, []byte(c.holder))
		c.held = c.held || err == nil
		return c.held
	}
	if err != nil {
		return c.held
	}
	c.expiry = c.timing.Expiry(c.expiry, c.revision, current.Revision())
	c.revision = current.Revision()
	c.held = string(current.Value()) == c.holder
	if c.held || time.Now().After(c.expiry) {
		_, err = c.kv.Update(ctx, c.key, []byte(c.holder), c.revision)
		c.held = c.held || err == nil
	}
	return c.held
}

// release frees the lease, so that a rival need not wait for it to expire.
func (c *candidate) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if current, err := c.kv.Get(ctx, c.key); err == nil && string(current.Value()) == c.holder {
		_ = c.kv.Delete(ctx, c.key, jetstream.LastRevision(current.Revision())) // if it fails, the lease expires
	}
}
