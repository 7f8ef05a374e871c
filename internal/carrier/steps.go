package carrier

import (
	"context"
	"time"
)

// MaxPolling is how long after its first step a lookup may still ask to pause.
const MaxPolling = 2 * time.Minute

// Next says how a lookup goes on: call the same adapter again after Pause, with
// this as the query's Resume. Each step has the provider's whole timeout.
type Next struct {
	Pause time.Duration
	// State is the adapter's own. It may hold secrets, and is never stored.
	State any
}

// NotYet is the result of a step that went well and did not end its lookup.
func NotYet(pause time.Duration, state any) Result {
	return Result{Class: TimedOut, Detail: "the operator has yet to authorize the lookup", Next: &Next{pause, state}}
}

// Polls reports whether an adapter's lookups can take more than one step.
func Polls(adapter Adapter) bool {
	p, ok := adapter.(interface{ Polls() bool })
	return ok && p.Polls()
}

// Complete makes every step of a lookup, for a caller that has no seat to give up in between.
func Complete(ctx context.Context, adapter Adapter, q Query, timeout time.Duration) Result {
	for {
		step, cancel := context.WithTimeout(ctx, timeout)
		result := adapter.Lookup(step, q)
		cancel()
		if q.Resume = result.Next; q.Resume == nil {
			return result
		}
		select {
		case <-time.After(q.Resume.Pause):
		case <-ctx.Done():
			result.Next = nil
			return result
		}
	}
}
