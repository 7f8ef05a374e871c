package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

const (
	censusEvery = time.Second
	// maxCensus is the most jobs that a census lists, which keeps it well within a message.
	// While a kind has more, its last census stands.
	maxCensus = 100_000
)

var errStreamChanged = errors.New("the stream is not the one that the index has read")

// reading is one connection's reading of a stream into an index.
type reading struct {
	epoch   string
	outages uint64
	// start is where the stream had got to, or a later revision that a read did not find. The index
	// has every job written since. Of the earlier ones it may lack some: its replica may be damaged,
	// their numbers were used twice, or the read was answered by a leader that had been replaced.
	start uint64
}

// began notes that the stream is read on a new connection.
func (x *index) began(info *jetstream.StreamInfo, outages uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	start := max(info.State.LastSeq, x.newest)
	for _, q := range x.queues {
		for _, e := range q.entries {
			start = max(start, e.revision)
		}
	}
	x.reading = reading{bus.Epoch(info), outages, start}
	if s := info.State; s.Msgs > 0 && s.Msgs < s.LastSeq { // jobs may have ended unseen
		x.uncounted = s.LastSeq
	}
}

// noteEnd makes a census due.
func (x *index) noteEnd(tombstone uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.uncounted = max(x.uncounted, tombstone)
}

// headcount is what an index has at one moment.
type headcount struct {
	reading
	through uint64
	live    []uint64
}

// censusDue gives the revision up to which a census is needed, or zero, and how many jobs there are.
func (x *index) censusDue() (upTo uint64, jobs int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, q := range x.queues {
		jobs += len(q.entries)
	}
	if !x.loaded {
		return 0, jobs
	}
	return x.uncounted, jobs
}

func (x *index) counted(through uint64) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.uncounted <= through {
		x.uncounted = 0
	}
}

// headcount needs the stream's last revision, since a run that began in an earlier stream can put start far beyond it.
func (x *index) headcount(last uint64) headcount {
	x.mu.Lock()
	h := headcount{reading: x.reading}
	h.start = min(h.start, max(last, x.newest))
	h.through = max(x.newest, h.start)
	for _, q := range x.queues {
		for _, e := range q.entries {
			if !e.gone && e.revision != 0 && e.revision <= h.through {
				h.live = append(h.live, e.revision)
			}
		}
	}
	x.mu.Unlock()
	slices.Sort(h.live)
	return h
}

// keepCensus takes a census soon after each job's end, unless another runner does, until ctx ends.
func (w *worker) keepCensus(ctx context.Context) {
	// A census with no jobs expires, and a job that comes first keeps the files from going with it.
	expiring := false
	bus.Every(ctx, censusEvery, nil, func() {
		upTo, jobs := w.index.censusDue()
		if jobs > maxCensus || upTo == 0 && (!expiring || jobs == 0) {
			return
		}
		c, err := w.store.readCensus(ctx, w.kind)
		if err == nil && !c.newer && (c.through < upTo || len(c.live) == 0 && jobs > 0) {
			c, err = w.takeCensus(ctx, c)
		}
		if err != nil {
			w.log.Debug("no census of the jobs was taken", "err", err)
			return
		}
		w.index.counted(c.through)
		if expiring = len(c.live) == 0; expiring {
			w.index.dropEnded(c) // or a job whose end it missed would keep a census due
		}
	})
}

// takeCensus stores the census that follows last. A job that it left out would be lost, so the
// index's silence counts only for what was written while it listened. The leader is asked about the rest.
func (w *worker) takeCensus(ctx context.Context, last *census) (*census, error) {
	ctx, cancel := w.store.bus.UntilReconnect(ctx)
	defer cancel()
	info, err := w.store.info(ctx, w.kind)
	if err != nil {
		return nil, err
	}
	h := w.index.headcount(info.State.LastSeq)
	if h.through < last.through {
		return nil, errStreamChanged
	}
	if err := w.sameStream(ctx, h); err != nil {
		return nil, err
	}
	next := &census{through: h.through, live: slices.DeleteFunc(h.live, last.ended)}

	var unlisted []uint64
	leader := seeker{store: w.store, kind: w.kind, doubtsEnd: true}
	for _, revision := range last.live {
		if next.ended(revision) {
			if err := leader.seek(ctx, revision); err != nil {
				return nil, err
			}
			if leader.Seq == revision {
				unlisted = append(unlisted, revision)
			}
		}
	}
	err = leader.eachUnlisted(ctx, next, last.through, h.start, func(m bus.Message) error {
		unlisted = append(unlisted, m.Seq)
		return nil
	})
	if err != nil {
		return nil, err
	}
	next.live = append(next.live, unlisted...)
	slices.Sort(next.live)

	if err := w.sameStream(ctx, h); err != nil {
		return nil, err
	}
	_, err = w.store.put(ctx, next.message(w.kind), last.revision)
	return next, err
}

// sameStream fails if the stream may have been replaced or rolled back since the index read it.
func (w *worker) sameStream(ctx context.Context, h headcount) error {
	info, err := w.store.info(ctx, w.kind)
	if err == nil && (bus.Epoch(info) != h.epoch || info.State.LastSeq < h.through || w.store.bus.Outages() != h.outages) {
		return errStreamChanged
	}
	return err
}
