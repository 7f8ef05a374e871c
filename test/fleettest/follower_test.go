//go:build linux && fleet

package fleettest

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/streams"
)

// follower reads a tenant's feed with the Go client, as a user would. It also reads the
// verdict stream itself, ahead of the trim, to know what the feed should hold.
type follower struct {
	bus     *bus.Bus
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	fed      []streams.Verdict
	streamed []streamed
	// read is the last sequence of the stream that was read.
	read uint64
}

type streamed struct {
	streams.Verdict
	at time.Time
}

type revisionID struct {
	id     string
	number int
}

func idOf(v streams.Verdict) revisionID { return revisionID{v.ID, v.Revision} }

// startFollower follows until the test ends.
func startFollower(t testing.TB, b *bus.Bus, tenant string, c *client.Client) *follower {
	f := readStream(t, b, tenant)
	f.readFeed(t, c)
	return f
}

func (f *follower) stop() {
	f.cancel()
	f.running.Wait()
}

func (f *follower) readFeed(t testing.TB, c *client.Client) {
	f.running.Go(func() {
		// The wait is short, since a frozen ingest costs the client that and its timeout.
		for page, err := range c.Feed(f.ctx, streams.Feed{Limit: streams.MaxPageLimit, WaitMS: 1000}) {
			if err != nil {
				if f.ctx.Err() == nil {
					t.Errorf("the feed ended: %v", err)
				}
				return
			}
			f.mu.Lock()
			f.fed = append(f.fed, page.Verdicts...)
			f.mu.Unlock()
		}
	})
}

// readStream makes a follower that does not yet read the feed.
func readStream(t testing.TB, b *bus.Bus, tenant string) *follower {
	f := &follower{bus: b}
	f.ctx, f.cancel = context.WithCancel(t.Context())
	t.Cleanup(f.stop)
	f.running.Go(func() {
		err := b.Follow(f.ctx, bus.Following{Stream: bus.StreamVerdicts, Handle: func(msg bus.Message) error {
			s := streamed{at: msg.Time}
			var err error
			if msg.Subject != bus.FillerSubject(bus.StreamVerdicts) { // a probe
				err = json.Unmarshal(msg.Data, &s.Verdict)
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			if f.read = msg.Seq; s.Tenant == tenant {
				f.streamed = append(f.streamed, s)
			}
			return err
		}})
		if f.ctx.Err() == nil {
			t.Errorf("reading the verdict stream ended: %v", err)
		}
	})
	return f
}

// feed is what the feed has given so far.
func (f *follower) feed() []streams.Verdict {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.fed)
}

// stream waits until it can give all that the stream has stored up to now.
func (f *follower) stream(t testing.TB) (all []streamed) {
	t.Helper()
	await(t, "the verdict stream to be read", func() error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		f.mu.Lock()
		all = slices.Clone(f.streamed)
		read := f.read
		f.mu.Unlock()
		end, err := f.bus.End(ctx, bus.StreamVerdicts)
		if err == nil && read < end.Seq {
			return fmt.Errorf("%d of %d messages have been", read, end.Seq)
		}
		return err
	})
	return all
}

// check wants the feed to have each revision once and in order, as the stream first
// stored it. It returns the feed.
func (f *follower) check(t *testing.T) (feed []streams.Verdict) {
	first, repeats := map[revisionID]streamed{}, 0
	for _, s := range f.stream(t) {
		earlier, again := first[idOf(s.Verdict)]
		if !again {
			first[idOf(s.Verdict)] = s
			continue
		}
		// Compare-and-set prevents it, for as long as the stream has the earlier one.
		if repeats++; s.at.Sub(earlier.at) < history.Window {
			t.Errorf("revision %d of %s was stored twice within %v", s.Revision, s.ID, s.at.Sub(earlier.at))
		}
	}
	await(t, "the feed to give every revision", func() error {
		feed = f.feed()
		fed := map[revisionID]bool{}
		for _, v := range feed {
			fed[idOf(v)] = true
		}
		for id := range first {
			if !fed[id] {
				return fmt.Errorf("it lacks revision %d of %s", id.number, id.id)
			}
		}
		return nil
	})
	latest := map[string]int{}
	for _, v := range feed {
		if v.Revision != latest[v.ID]+1 {
			t.Errorf("the feed gave revision %d of %s after revision %d", v.Revision, v.ID, latest[v.ID])
		}
		latest[v.ID] = v.Revision
		if s, ok := first[idOf(v)]; ok && !sameVerdict(v, s.Verdict) {
			t.Errorf("the feed gave\n%+v\nin place of\n%+v", v, s.Verdict)
		}
	}
	t.Logf("the feed gave %d revisions; the stream stored %d, and %d more under a number that was taken", len(feed), len(first), repeats)
	return feed
}
