package bus

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// Clock tells the time by the NATS server that leads a stream, which is the one that
// stamps its messages. So a message's age is the same on every machine, whatever
// that machine's own clock says. Until it has been read, it is this machine's clock.
type Clock struct {
	bus     *Bus
	stream  string
	reading atomic.Pointer[clockReading]
}

// clockReading is one moment by both clocks. Only the monotonic part of local is
// used, so setting this machine's clock changes nothing.
type clockReading struct{ server, local time.Time }

// NewClock does no I/O.
func NewClock(b *Bus, stream string) *Clock { return &Clock{bus: b, stream: stream} }

// At gives the server's time at a result of time.Now.
func (c *Clock) At(local time.Time) time.Time {
	r := c.reading.Load()
	if r == nil {
		return local.Round(0)
	}
	return r.server.Add(local.Sub(r.local))
}

// Skew is how far this machine's clock is ahead of the server's.
func (c *Clock) Skew() time.Duration {
	now := time.Now()
	return now.Round(0).Sub(c.At(now))
}

// Read asks the server for its time. Repeat it, since clocks drift and leaders change.
func (c *Clock) Read(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, AttemptTimeout)
	defer cancel()
	asked := time.Now()
	stream, err := c.bus.JS.Stream(ctx, c.stream)
	if err != nil {
		return fmt.Errorf("read the clock of %s: %w", c.stream, err)
	}
	c.note(stream.CachedInfo().TimeStamp, asked, time.Now())
	return nil
}

// note takes in a time that the server read between asked and answered. A slow answer
// says little, so the estimate stands unless the answer rules it out. It then becomes
// the earliest that is possible, which makes no message look older than it is.
func (c *Clock) note(stamp, asked, answered time.Time) {
	now := c.At(answered)
	if now.Before(stamp) || now.After(stamp.Add(answered.Sub(asked))) {
		now = stamp
	}
	c.reading.Store(&clockReading{now, answered})
}
