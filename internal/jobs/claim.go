package jobs

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/lease"
)

var leaseTiming = lease.Timing{RenewEvery: time.Second, Length: 4 * time.Second}

const retryPause = 500 * time.Millisecond

// errLost means that the job was deleted, or taken over by another runner.
var errLost = errors.Join(ErrChanged, errors.New("the claim is lost"))

// claim is one run's lease on a job. Every write of the run goes through it, one at
// a time: the renewals, the handler's saves, and the write that ends the run.
type claim struct {
	store *Store

	mu     sync.Mutex
	stored Job // as last written or read
	lost   bool
}

// write replaces the job with what next makes of the stored one, or with a
// tombstone if next gives nil. After a conflict it reads the job and asks next
// again, for as long as the claim is ours.
func (c *claim) write(ctx context.Context, next func(stored Job) (*Job, error)) (position, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for !c.lost {
		c.stored.lease.renewed = 0 // this write is the holder's own
		job, err := next(c.stored)
		if err != nil {
			return position{}, err
		}
		var written position
		if job == nil {
			written.gone = true
			written.revision, err = c.store.put(ctx, tombstone(c.stored), c.stored.Revision)
		} else if err = c.store.replace(ctx, job, c.stored.Revision); err == nil {
			c.stored, written = *job, job.position()
		}
		if !errors.Is(err, ErrChanged) {
			return written, err
		}
		if err := c.reread(ctx); err != nil {
			return position{}, err
		}
	}
	return position{}, errLost
}

func (c *claim) reread(ctx context.Context) error {
	current, err := c.store.Get(ctx, c.stored.Kind, c.stored.Queue, c.stored.Key)
	switch {
	case errors.Is(err, ErrNotFound), err == nil && current.lease.holder != c.stored.lease.holder:
		c.lost = true
	case err != nil:
		return err
	default:
		c.stored = current
	}
	return nil
}

func (c *claim) save(ctx context.Context, job *Job) error {
	written, err := c.write(ctx, func(stored Job) (*Job, error) {
		if stored.lease.superseded {
			return nil, ErrChanged
		}
		stored.adopt(job)
		return &stored, nil
	})
	if err == nil {
		job.Revision = written.revision
	}
	return err
}

// renew writes the job again unchanged. It reports false only if the job is known
// to be no longer ours: during an outage the handler may as well finish.
func (c *claim) renew(ctx context.Context) (held bool) {
	_, err := c.write(ctx, func(stored Job) (*Job, error) { return &stored, nil })
	return !errors.Is(err, errLost)
}

// end gives up the claim, storing what result makes of the job unless it was
// updated from outside. It keeps trying through an outage, since giving up would
// repeat the handler's effect, and tries once more when ctx ends.
func (c *claim) end(ctx context.Context, result func(stored Job) *Job) runResult {
	for {
		written, err := c.write(context.WithoutCancel(ctx), func(stored Job) (*Job, error) {
			superseded := stored.lease.superseded
			stored.lease = leaseState{}
			if superseded {
				return &stored, nil
			}
			return result(stored), nil
		})
		if err == nil {
			return runResult{written, true}
		}
		if errors.Is(err, errLost) || !bus.Pause(ctx, retryPause) {
			return runResult{}
		}
	}
}
