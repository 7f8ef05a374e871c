package demo

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// Prefixes that six more digits make into a mobile number.
const (
	britain = "+447400"
	germany = "+4915123"
	america = "+12025"
	nigeria = "+2348021"
	india   = "+919812"
)

// cleanNumber is a random number with this prefix. Its last six digits stay below
// 999000, since the simulator reports swaps and other findings from there up.
func cleanNumber(prefix string) string { return fmt.Sprint(prefix, 200_000+rand.N(700_000)) }

// callee is a random number at which the simulator answers a call and presses 1.
func callee() string { return fmt.Sprint(america, 20+rand.N(70), "0101") }

const fraudAlert = "We saw a purchase of 1,240 dollars in Miami. Press 1 if this was you, or 2 to block your card."

// counts is what became of one class's requests.
type counts struct{ allowed, decided, shed, failed int }

func (c counts) sent() int { return c.decided + c.shed + c.failed }

// lost is the share that got no verdict.
func (c counts) lost() float64 { return float64(c.shed+c.failed) / float64(c.sent()) }

type tally [lanes.Classes]counts

// since is what was counted after earlier.
func (t tally) since(earlier tally) tally {
	for i, e := range earlier {
		t[i] = counts{t[i].allowed - e.allowed, t[i].decided - e.decided, t[i].shed - e.shed, t[i].failed - e.failed}
	}
	return t
}

func (t tally) sum(classes ...lanes.Class) (sum counts) {
	for _, class := range classes {
		c := t[class]
		sum = counts{sum.allowed + c.allowed, sum.decided + c.decided, sum.shed + c.shed, sum.failed + c.failed}
	}
	return sum
}

// traffic is the other tenants' requests.
type traffic struct {
	clients    *clients
	simulators *simulators
	beat       time.Duration

	mu      sync.Mutex
	counted tally
}

func (t *traffic) tally() tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counted
}

func (t *traffic) verify(ctx context.Context, as *client.Client, class lanes.Class, prefix string) {
	v, err := as.Verify(ctx, streams.Request{Phone: cleanNumber(prefix), Class: class.String()})
	problem, _ := errors.AsType[*streams.Problem](err)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch c := &t.counted[class]; {
	case err == nil:
		c.decided++
		if v.Decision == "allow" {
			c.allowed++
		}
	case problem != nil && problem.Code == streams.CodeOverloaded:
		c.shed++
	default:
		c.failed++
	}
}

// every calls tick once a period until ctx ends. The function start runs work in
// a goroutine, or drops it if limit goroutines are running already.
func every(ctx context.Context, period time.Duration, limit int, tick func(n int, start func(work func()))) {
	var running errgroup.Group
	running.SetLimit(limit)
	start := func(work func()) { running.TryGo(func() error { work(); return nil }) }
	ticks := time.Tick(period)
	for n := 0; ; n++ {
		select {
		case <-ctx.Done():
			_ = running.Wait() // no work returns an error
			return
		case <-ticks:
			tick(n, start)
		}
	}
}

// signIns is the shop's steady 20 requests a second.
func (t *traffic) signIns(ctx context.Context) {
	// The lengths have no common factor, so each country meets each class.
	countries := []string{germany, britain, america, germany, nigeria, britain, germany, india}
	classes := []lanes.Class{lanes.P1, lanes.P1, lanes.P2, lanes.P1, lanes.P0}
	every(ctx, 50*time.Millisecond, 4, func(n int, start func(func())) {
		start(func() { t.verify(ctx, t.clients.shop, classes[n%len(classes)], countries[n%len(countries)]) })
	})
}

const (
	floodTick  = 10 * time.Millisecond
	floodBurst = 15
	// A flood ends by itself, in case nobody is watching.
	floodTicks = int(20 * time.Second / floodTick)
)

// floods sends a few times what the seats can take, whenever that fault is on.
func (t *traffic) floods(ctx context.Context) {
	began := 0
	every(ctx, floodTick, 128, func(n int, start func(func())) {
		switch {
		case !t.simulators.isBroken(flood):
			began = n
		case n-began > floodTicks:
			t.simulators.set(flood, false)
		default:
			for range floodBurst {
				start(func() { t.verify(ctx, t.clients.bulk, lanes.P3, america) })
			}
		}
	})
}

// payoutsAndCalls keeps up traffic after the story, so that every fault in the
// console has a visible effect: a payout is held, a webhook fails, a call fails over.
func (t *traffic) payoutsAndCalls(ctx context.Context) {
	every(ctx, 4*t.beat, 2, func(_ int, start func(func())) {
		start(func() {
			_, _ = t.clients.demo.Verify(ctx, streams.Request{Phone: cleanNumber(germany), Feature: "payout"})
			// The simulator keeps every call in memory, so calls are placed only while
			// the primary route is failing or has to be probed.
			if t.simulators.isBroken(primaryRoute) || t.clients.primaryRouteIsOpen(ctx) {
				_, _ = t.clients.demo.Call(ctx, streams.CallRequest{Phone: callee(), Message: fraudAlert})
			}
		})
	})
}
