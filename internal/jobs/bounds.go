package jobs

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/share"
	"github.com/fuseline/fuseline/internal/wire"
)

// MaxPerKind is how many jobs of one kind are stored before Create refuses or evicts.
// Writers keep the bound, because a replicated stream at its own limit also
// refuses the writes that would finish a job.
const MaxPerKind = 1_000_000

const (
	// recountEvery is how long other processes' jobs may go uncounted.
	recountEvery = 2 * time.Second
	// A runner is asked on ownersSubject, with the kind, how many jobs each owner has.
	ownersSubject = "fl.owners."
	ownersTimeout = 500 * time.Millisecond
	// fullRetry is when a tenant is told to try again, though room may be days away.
	fullRetry = time.Minute
)

var ownersFormat = bus.Format{Name: "count of jobs", Newest: 1}

// usage is how full a kind's stream is. Between recounts it knows only of the jobs
// that this process has added.
type usage struct {
	mu        sync.Mutex
	countedAt time.Time
	total     int
	// byOwner is by hash. It is nil while the stream is far from full, or no runner has answered.
	byOwner map[string]int
}

// ShareAmong gives each tenant its own share of every kind whose jobs have a tenant
// as their Owner. Call it before the store is used.
func (s *Store) ShareAmong(tenants *share.Tenants) { s.tenants = tenants }

// SetLimit replaces MaxPerKind, for a test that fills a kind. Call it before the store is used.
func (s *Store) SetLimit(jobs int) { s.limit = jobs }

func (s *Store) owners() int {
	if s.tenants == nil {
		return 1
	}
	return s.tenants.Count()
}

// recount brings a kind's usage up to date, if that is due.
func (s *Store) recount(ctx context.Context, kind string, u *usage) error {
	u.mu.Lock()
	due := time.Since(u.countedAt) > recountEvery
	if due {
		u.countedAt = time.Now()
	}
	u.mu.Unlock()
	if !due {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	stream, err := s.bus.JS.Stream(ctx, streamName(kind))
	if err != nil {
		return fmt.Errorf("count %s jobs: %w: %w", kind, bus.ErrNotStored, err)
	}
	total := int(stream.CachedInfo().State.Msgs)
	if total > s.limit/3 { // only then does one message matter
		if c, err := s.recentCensus(ctx, kind); err == nil && c.revision != 0 {
			total-- // it is no job
		}
	}
	var byOwner map[string]int
	// No share is used up before the stream is half full.
	crowded := total > s.limit/3 && s.owners() > 1
	if crowded {
		byOwner = s.askOwners(ctx, kind)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.total = total; byOwner != nil || !crowded {
		u.byOwner = byOwner
	}
	return nil
}

// askOwners gives nil if no runner answers. Only they know, since a subject does not name the owner.
func (s *Store) askOwners(ctx context.Context, kind string) (byOwner map[string]int) {
	ctx, cancel := context.WithTimeout(ctx, ownersTimeout)
	defer cancel()
	reply, err := s.bus.Conn.RequestWithContext(ctx, ownersSubject+kind, nil)
	if err != nil || ownersFormat.Decode(reply.Header, reply.Data, &byOwner) != nil {
		return nil
	}
	return byOwner
}

// room gives how many jobs an owner has, and the most that it may. Unless shared is set,
// they are those of the whole kind.
func (s *Store) room(u *usage, owner string) (own, room int, shared bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	owners := s.owners()
	if owner == "" || u.byOwner == nil || owners <= 1 {
		return u.total, s.limit, false
	}
	own = u.byOwner[bus.Hash(owner)]
	return own, share.Room(s.limit, owners, max(u.total, own), own), true
}

func (u *usage) add(owner string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.total++; u.byOwner != nil && owner != "" {
		u.byOwner[bus.Hash(owner)]++
	}
}

// refuse gives the ErrFull for a job that has no room. It holds the answer for a caller.
func (s *Store) refuse(j *Job, shared bool) error {
	problem := wire.Unavailable("the store of " + j.Kind + "s is full")
	if s.tenants != nil && j.Owner != "" {
		if refusal := s.tenants.Refuse(j.Kind+"s", j.Owner, fullRetry); shared {
			problem = refusal
		}
	}
	return fmt.Errorf("%w: %w", problem, ErrFull)
}

// Crowded names the tenants that have used up their share of a kind, or all but a fiftieth.
func (s *Store) Crowded(ctx context.Context, kind string) (tenants []string) {
	u := &s.kindStream(kind).usage
	_ = s.recount(ctx, kind, u) // the last count stands
	for _, tenant := range s.tenants.Names() {
		if own, room, _ := s.room(u, tenant); own >= room-room/50 {
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}

// answerOwners tells whoever asks how many jobs of the worker's kind each owner has.
func (w *worker) answerOwners() (*nats.Subscription, error) {
	return w.store.bus.Conn.QueueSubscribe(ownersSubject+w.kind, "runners", func(question *nats.Msg) {
		if byOwner := w.index.countByOwner(); byOwner != nil {
			if answer, err := ownersFormat.Encode(question.Reply, byOwner); err == nil {
				_ = question.RespondMsg(answer) // the asker has a timeout
			}
		}
	})
}

// countByOwner leaves out the few jobs that run here, and is nil until all are known. A job with
// no owner counts for its queue, which is the tenant in the first release's calls and revocations.
func (x *index) countByOwner() map[string]int {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.loaded {
		return nil
	}
	byOwner := map[string]int{}
	for _, q := range x.queues {
		for _, g := range q.waiting.groups {
			byOwner[cmp.Or(g.owner.text(), q.token)] += g.byTime.Len()
		}
	}
	return byOwner
}
