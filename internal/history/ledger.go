package history

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// LedgerStream has a message for each erasure: its Mark, as it is. The message's
// timestamp is the erasure's At.
const LedgerStream = "ERASURES"

const (
	ledgerSubject = "fl.erasure"
	ledgerKeyName = "erasure-key"
)

var ledgerFormat = bus.Format{Name: "entry of the erasure ledger", Newest: 1}

// maxRecent is how many erasures a process remembers. It needs one only until
// what was in flight has landed and been removed.
const maxRecent = 100_000

// Mark is a keyed hash of a Token. Without the fleet's key, nobody can tell whose it is.
type Mark [16]byte

// Ledger is the list of every erasure, which is kept for good. Each process follows
// it, so that it can hide and drop what an erasure has not yet removed. It is safe
// for concurrent use, and covers nobody until Prepare has succeeded.
type Ledger struct {
	bus *bus.Bus
	key atomic.Pointer[[]byte]
	// read is how far Prepare got.
	read bus.Position
	// newest is the latest At, in Unix milliseconds.
	newest  atomic.Int64
	changed atomic.Pointer[chan struct{}]
	// outages is the bus's count when Run last caught up, and nil while Run is not running.
	outages atomic.Pointer[uint64]

	mu       sync.RWMutex
	recent   map[Mark]time.Time
	order    []entry // oldest first
	watchers []func(Mark)
}

type entry struct {
	mark Mark
	at   time.Time
}

func newLedger(b *bus.Bus) *Ledger {
	l := &Ledger{bus: b, recent: map[Mark]time.Time{}}
	l.key.Store(new([]byte(rand.Text())))
	l.changed.Store(new(make(chan struct{})))
	return l
}

// Prepare makes the stream and the key if they do not exist, and reads the recent erasures.
func (l *Ledger) Prepare(ctx context.Context) error {
	stream, err := l.bus.EnsureStream(ctx, jetstream.StreamConfig{Name: LedgerStream, Subjects: []string{ledgerSubject}})
	if err != nil {
		return err
	}
	if err := l.shareKey(ctx); err != nil {
		return err
	}
	info := stream.CachedInfo()
	l.read = bus.Position{Epoch: bus.Epoch(info), Seq: info.State.LastSeq - min(info.State.LastSeq, maxRecent)}
	return l.bus.Scan(ctx, LedgerStream, l.read.Seq, func(m bus.Message) error {
		l.read.Seq = m.Seq
		return l.take(m)
	})
}

// shareKey takes the fleet's key, or gives the fleet this process's if it has none.
func (l *Ledger) shareKey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	stored, err := l.bus.State.Get(ctx, ledgerKeyName)
	if err == nil {
		l.key.Store(new(stored.Value()))
	} else if errors.Is(err, jetstream.ErrKeyNotFound) {
		_, err = l.bus.State.Create(ctx, ledgerKeyName, *l.key.Load())
	}
	if err != nil {
		return fmt.Errorf("share the key of the erasure ledger: %w", err)
	}
	return nil
}

// Run follows the ledger until ctx ends.
func (l *Ledger) Run(ctx context.Context) error {
	caughtUp := func() { l.outages.Store(new(l.bus.Outages())) }
	caughtUp()
	defer l.outages.Store(nil)
	ctx, cancel := context.WithCancel(ctx)
	var keeping sync.WaitGroup
	defer keeping.Wait()
	defer cancel()
	keeping.Go(func() { l.keepKey(ctx) })
	return l.bus.Follow(ctx, bus.Following{
		Stream: LedgerStream, After: l.read, Handle: l.take, CaughtUp: caughtUp,
	})
}

// keepKey gives the key back to a state bucket that has lost it, until ctx ends.
func (l *Ledger) keepKey(ctx context.Context) {
	for lost := l.bus.Lost(bus.StreamState); ; {
		select {
		case <-ctx.Done():
			return
		case <-lost:
		}
		lost = l.bus.Lost(bus.StreamState)
		_ = bus.Persist(ctx, l.shareKey) // it fails only when ctx ends
	}
}

// Behind reports whether this process has lost NATS, and has yet to read the
// erasures that were made meanwhile.
func (l *Ledger) Behind() bool {
	outages := l.outages.Load()
	return outages != nil && *outages != l.bus.Outages()
}

func decodeEntry(header nats.Header, data []byte, at time.Time) (entry, error) {
	if _, err := ledgerFormat.Version(header); err != nil {
		return entry{}, err
	}
	if len(data) != len(Mark{}) {
		return entry{}, fmt.Errorf("an %s has %d bytes", ledgerFormat.Name, len(data))
	}
	return entry{Mark(data), at.UTC()}, nil
}

func (l *Ledger) take(m bus.Message) error {
	e, err := decodeEntry(m.Header, m.Data, m.Time)
	if err == nil {
		l.remember(e)
	}
	return err
}

func (l *Ledger) remember(e entry) {
	l.mu.Lock()
	if !e.at.After(l.recent[e.mark]) {
		l.mu.Unlock()
		return
	}
	l.recent[e.mark], l.order = e.at, append(l.order, e)
	if oldest := l.order[0]; len(l.order) > maxRecent {
		if l.order = l.order[1:]; l.recent[oldest.mark].Equal(oldest.at) {
			delete(l.recent, oldest.mark)
		}
	}
	l.newest.Store(max(l.newest.Load(), e.at.UnixMilli()))
	watchers := l.watchers
	l.mu.Unlock()

	for _, watch := range watchers {
		watch(e.mark)
	}
	close(*l.changed.Swap(new(make(chan struct{}))))
}

// Add stores the erasure of a person, as of now. After an error it may still have been stored.
func (l *Ledger) Add(ctx context.Context, person Token) (Erasure, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	mark := l.Mark(person)
	seq, err := l.bus.Append(ctx, ledgerFormat.NewMsg(ledgerSubject, mark[:]))
	if err != nil {
		return Erasure{}, fmt.Errorf("store an erasure: %w", err)
	}
	stored, err := l.bus.Stream(LedgerStream).GetMsg(ctx, seq)
	if err != nil {
		return Erasure{}, fmt.Errorf("read the time of an erasure: %w", err)
	}
	l.remember(entry{mark, stored.Time.UTC()})
	return Erasure{Person: person, At: stored.Time.UTC()}, nil
}

// Mark gives a token's mark.
func (l *Ledger) Mark(t Token) Mark {
	mac := hmac.New(sha256.New, *l.key.Load())
	mac.Write([]byte(t))
	return Mark(mac.Sum(nil))
}

// Recent gives the time of a person's latest erasure, if that is a recent one.
func (l *Ledger) Recent(person Token) (at time.Time, ok bool) {
	mark := l.Mark(person)
	l.mu.RLock()
	defer l.mu.RUnlock()
	at, ok = l.recent[mark]
	return at, ok
}

// AnySince reports whether anybody was erased at or after t. It costs one atomic load.
func (l *Ledger) AnySince(t time.Time) bool {
	newest := l.newest.Load()
	return newest != 0 && t.UnixMilli() <= newest
}

// Covers reports whether a recent erasure takes a request.
func (l *Ledger) Covers(r Request) bool {
	if !l.AnySince(r.Received) {
		return false
	}
	for _, person := range r.Tokens() {
		if at, ok := l.Recent(person); ok && r.before(at) {
			return true
		}
	}
	return false
}

// hides is Covers for a revision, whose JSON it reads only if it must.
func (l *Ledger) hides(r Revision) bool { return l.AnySince(r.Received) && l.Covers(r.Request()) }

// Changed is closed at the next erasure, once Covers knows of it.
func (l *Ledger) Changed() <-chan struct{} { return *l.changed.Load() }

// Watch has watch called for each erasure from now on, once Covers knows of it.
func (l *Ledger) Watch(watch func(Mark)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers = append(l.watchers, watch)
}

// Erasures is the whole ledger as it was at one moment.
type Erasures struct {
	// Last is the At of the last entry, or zero if there is none. It changes with the ledger.
	Last time.Time
	// Of gives the time of a person's latest erasure.
	Of func(Token) (at time.Time, erased bool)
}

// All reads every erasure ever made.
func (l *Ledger) All(ctx context.Context) (Erasures, error) {
	all := map[Mark]time.Time{}
	var last time.Time
	err := l.bus.Scan(ctx, LedgerStream, 0, func(m bus.Message) error {
		e, err := decodeEntry(m.Header, m.Data, m.Time)
		all[e.mark], last = e.at, e.at
		return err
	})
	if err != nil {
		return Erasures{}, err
	}
	return Erasures{Last: last, Of: func(person Token) (time.Time, bool) {
		at, ok := all[l.Mark(person)]
		return at, ok
	}}, nil
}
