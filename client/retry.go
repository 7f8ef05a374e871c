package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/fuseline/fuseline/streams"
)

const (
	firstBackoff = 50 * time.Millisecond
	maxBackoff   = 2 * time.Second

	budgetSize       = 100
	budgetPerSecond  = 10
	budgetPerSuccess = 0.1
)

// retry runs attempt until it succeeds, fails for good, or time is up. routes
// is the number of different ways to reach the service.
func (c *Client) retry(ctx context.Context, routes int, attempt func(context.Context) ([]byte, error)) ([]byte, error) {
	s := schedule{budget: c.budget, end: time.Now().Add(c.retryFor), untried: routes - 1}
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(s.end) {
		s.end = deadline
	}
	var last error
	for {
		answer, err := attempt(ctx)
		if err == nil {
			c.budget.earn(s.paid)
			return answer, nil
		}
		if ctx.Err() == nil || last == nil {
			last = err // an attempt that the caller cut short says less than the one before
		}
		if retryable(err) && s.wait(ctx, err) {
			continue
		}
		if ctx.Err() != nil && !errors.Is(last, ctx.Err()) {
			return nil, fmt.Errorf("%w, after %w", ctx.Err(), last)
		}
		return nil, last
	}
}

// schedule times one request's retries.
type schedule struct {
	budget  *budget
	end     time.Time
	untried int  // other routes to try before the first pause
	pauses  int  // so far
	paid    bool // whether the latest retry came out of the budget
}

// wait returns true once the next attempt may start, or false if none will.
func (s *schedule) wait(ctx context.Context, failure error) bool {
	if ctx.Err() != nil || !time.Now().Before(s.end) {
		return false
	}
	s.paid = false
	status := statusOf(failure)
	if status != http.StatusTooManyRequests && s.untried > 0 {
		s.untried-- // another process may be healthy, so it is tried at once
		return true
	}
	problem, answered := errors.AsType[*streams.Problem](failure)
	if !answered {
		return s.pause(ctx, 0) // a retry that reaches no service adds no load, so it is free
	}
	s.paid = true
	if status == http.StatusTooManyRequests {
		// Give up when the budget is spent: waiting for it would only prolong the overload.
		return s.fits(problem.RetryAfter()) && s.budget.spend() && s.pause(ctx, problem.RetryAfter())
	}
	for floor := problem.RetryAfter(); s.pause(ctx, floor); floor = 0 {
		if s.budget.spend() {
			return true
		}
	}
	return false
}

func (s *schedule) fits(pause time.Duration) bool { return pause < time.Until(s.end) }

// pause sleeps for the floor that the service set, plus an equal-jitter
// backoff: half fixed and half random, doubling each time.
func (s *schedule) pause(ctx context.Context, floor time.Duration) bool {
	half := min(firstBackoff<<min(s.pauses, 16), maxBackoff) / 2
	pause := floor + half + rand.N(half)
	s.pauses++
	if !s.fits(pause) {
		return false
	}
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}

// budget bounds the failing retries that one client sends to a service in
// trouble. A retry that succeeds is refunded, so a backlog drains quickly
// once the trouble is over.
type budget struct {
	mu      sync.Mutex
	tokens  float64
	counted time.Time
}

func newBudget() *budget { return &budget{tokens: budgetSize, counted: time.Now()} }

func (b *budget) spend() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	b.tokens = min(budgetSize, b.tokens+now.Sub(b.counted).Seconds()*budgetPerSecond)
	b.counted = now
	if b.tokens < 1 {
		return false
	}
	b.tokens--
	return true
}

func (b *budget) earn(refund bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tokens += budgetPerSuccess
	if refund {
		b.tokens++
	}
}
