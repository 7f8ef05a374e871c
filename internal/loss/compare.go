package loss

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

// errUnsettled means that a stream looks short, and that an election may yet explain it.
var errUnsettled = errors.New("the stream may have lost messages")

// comparison is one look at one stream. was is nil at the first.
type comparison struct {
	*Monitor
	was, now *mark
	info     *jetstream.StreamInfo
}

// run gives what was lost, if anything, and completes the new mark.
func (c *comparison) run(ctx context.Context) (found *finding, err error) {
	was, now := c.was, c.now
	sameConnection := was != nil && !was.began.at.IsZero() && was.began.outages == now.began.outages
	if sameConnection && was.term == now.term && was.Epoch == now.Epoch && was.contents == now.contents {
		now.Samples, now.deliveries = was.Samples, was.deliveries
		c.countLasting()
		return nil, nil
	}
	if was != nil {
		if found, err = c.replaced(ctx); found == nil && err == nil {
			found, err = c.removed(ctx)
		}
	}
	if err == nil && !sameConnection {
		found, err = c.addDiscarded(ctx, found)
	}
	if err == nil && found != nil && c.replicated() {
		_, err = c.askAgain(ctx)
	}
	if err != nil {
		return nil, err
	}
	if found != nil {
		c.was = nil
	}
	c.countLasting()
	return found, c.takeSamples(ctx)
}

func (c *comparison) name() string { return c.info.Config.Name }

func (c *comparison) replicated() bool { return c.info.Config.Replicas > 1 }

// askAgain gives the stream as it is now, or errUnsettled if its leader has changed during
// the look. The look has then put together the answers of different servers.
func (c *comparison) askAgain(ctx context.Context) (*mark, error) {
	stream, err := c.Bus.JS.Stream(ctx, c.name())
	if err != nil {
		return nil, err
	}
	info := stream.CachedInfo()
	if !c.Bus.FromLeader(info.Cluster) || termOf(info) != c.now.term {
		return nil, errUnsettled
	}
	return newMark(info, start{}), nil
}

func (c *comparison) lost(cause string, missing uint64) *finding {
	return c.was.lost(c.name(), cause, missing, c.now.At)
}

// replaced finds a stream that is new, or has lost its end.
func (c *comparison) replaced(ctx context.Context) (*finding, error) {
	was, now := c.was, c.now
	// A bucket's epoch is only its time of creation, which the servers of a cluster may give differently.
	if was.Epoch != now.Epoch && (c.name() != bus.StreamState || !c.info.Created.Before(was.At)) {
		return c.lost(records.GapRecreated, was.Msgs), nil
	}
	if now.Last < was.Last {
		if !was.precedes(now.LastTime) && !c.lasts(was, now.term) {
			return nil, errUnsettled
		}
		found := c.lost(records.GapRolledBack, was.Last-now.Last)
		if found.After = (time.Time{}); now.LastTime.Before(was.LastTime) {
			found.After = now.LastTime
		}
		return found, nil
	}
	// New messages may have made up its length, under the old ones' numbers. That takes a
	// restart of the server, which on one node ends the connection.
	if was.Last == 0 || c.continuous() && !c.clustered() {
		return nil, nil
	}
	msg, err := c.Bus.Peek(ctx, c.name(), was.Last)
	if errors.Is(err, bus.ErrNotFound) || err == nil && !was.precedes(msg.Time) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return c.lost(records.GapRolledBack, 0), nil
}

// precedes reports whether a message with this time was stored after the mark was made.
func (k *mark) precedes(stored time.Time) bool { return stored.After(k.LastTime) && stored.After(k.At) }

// continuous reports whether one server gave both states, and kept running in between.
func (c *comparison) continuous() bool {
	return !c.was.began.at.IsZero() && c.was.began.outages == c.Bus.Outages() && c.was.term == c.now.term
}

// addDiscarded adds what the server cut from the stream's files when it started, for a bad
// checksum or a torn record. Only this shows a loss of messages that are newer than any mark.
func (c *comparison) addDiscarded(ctx context.Context, found *finding) (*finding, error) {
	if !inspectable(c.info) {
		return found, nil
	}
	details, err := c.Bus.Inspect(ctx, c.name())
	if err != nil || details.Lost.Bytes == 0 {
		return found, err
	}
	// The server says so for as long as it runs.
	signature := fmt.Sprintf("discarded/%s/%d", c.now.Epoch, details.Lost.Bytes)
	if found != nil && c.knows(c.name(), signature) {
		return found, nil
	}
	if found == nil {
		found = recentFinding(records.StorageLoss{Stream: c.name(), Cause: causeDamaged, Missing: uint64(len(details.Lost.Msgs))}, c.now.At)
	}
	found.Bytes, found.signature = details.Lost.Bytes, signature
	return found, nil
}

// maxDeleted bounds the list of deleted messages that the server sends with a stream's details.
const maxDeleted = 1_000_000

// inspectable is false for a replicated stream, where one node's files say nothing of the others'.
func inspectable(info *jetstream.StreamInfo) bool {
	return info.Config.Replicas <= 1 && info.State.NumDeleted <= maxDeleted
}
