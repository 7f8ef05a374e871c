package spend

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/money"
)

const (
	// SyncEvery is how often a ledger writes its own pages, and reads the others'.
	SyncEvery = 500 * time.Millisecond
	// rereadEvery is how often it reads all of the day's pages, in case the stream is a new one.
	rereadEvery = 30 * time.Second
	// lastSaveTimeout is how long a stopping process tries to write what is left.
	lastSaveTimeout = 3 * time.Second

	day = 24 * time.Hour
)

// Deps are what a Ledger works with.
type Deps struct {
	// ID is unique to this run of the process, and safe in a subject.
	ID      string
	Bus     *bus.Bus
	Config  *config.Live
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Ledger is one process's count of billed lookups, and its view of what the fleet
// has spent today. It is safe for concurrent use.
type Ledger struct {
	Deps
	// changed wakes Run when there is something to save.
	changed chan struct{}

	mu    sync.Mutex
	today *ledgerDay
	// unsaved are this process's pages, of any day, that the stream may not have in full.
	unsaved map[*page]struct{}
	pages   int // how many it has made
	// lifetime is what this process has spent since it started, with only Provider and Tenant set.
	lifetime map[Item]money.Amount
}

// ledgerDay is what a ledger knows of one UTC day.
type ledgerDay struct {
	start time.Time
	own   []*page
	lines map[Item]place
	// others are the lines of other processes' pages, by subject.
	others map[string][]line
	// spent covers both.
	spent map[holder]money.Amount

	// read is the sequence of the last page that was read, and readAll when they all last were.
	read    uint64
	readAll time.Time
}

type place struct {
	page  *page
	index int
}

// NewLedger makes one, whose Prepare must succeed before Run.
func NewLedger(deps Deps) *Ledger {
	l := &Ledger{
		Deps: deps, changed: make(chan struct{}, 1), today: &ledgerDay{},
		unsaved: map[*page]struct{}{}, lifetime: map[Item]money.Amount{},
	}
	deps.Metrics.MustRegister(collector{l})
	return l
}

// currentDay starts a new day if one is due, and gives it. The caller holds l.mu.
func (l *Ledger) currentDay() *ledgerDay {
	if start := time.Now().UTC().Truncate(day); !start.Equal(l.today.start) {
		l.today = &ledgerDay{start: start, lines: map[Item]place{}, others: map[string][]line{}, spent: map[holder]money.Amount{}}
	}
	return l.today
}

func (d *ledgerDay) add(item Item, cost money.Amount) {
	if cost > 0 {
		for _, h := range [...]holder{{provider: item.Provider}, {tenant: item.Tenant}} {
			d.spent[h] = d.spent[h].Plus(cost)
		}
	}
}

// Charge counts one billed lookup.
func (l *Ledger) Charge(item Item, cost money.Amount) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := l.currentDay()
	at, known := d.lines[item]
	if !known {
		if len(d.own) == 0 || len(d.own[len(d.own)-1].Lines) == maxLines {
			l.pages++
			d.own = append(d.own, newPage(d.start, l.ID, l.pages))
		}
		last := d.own[len(d.own)-1]
		at, last.Lines = place{last, len(last.Lines)}, append(last.Lines, line{Item: item})
		d.lines[item] = at
	}
	at.page.Lines[at.index].add(Total{Calls: 1, Cost: cost})
	at.page.charges++
	d.add(item, cost)
	if cost > 0 {
		series := Item{Provider: item.Provider, Tenant: item.Tenant}
		l.lifetime[series] = l.lifetime[series].Plus(cost)
	}
	if len(l.unsaved) == 0 {
		bus.Notify(l.changed)
	}
	l.unsaved[at.page] = struct{}{}
}

// Prepare makes the stream, and learns what today has cost if a budget depends on it.
func (l *Ledger) Prepare(ctx context.Context) error {
	if _, err := l.Bus.EnsureStream(ctx, streamConfig()); err != nil || len(budgetsIn(l.Config.Get())) == 0 {
		return err
	}
	return l.read(ctx)
}

// Run saves and reads pages until ctx ends, and then saves what is left. With no
// budget and no lookups it does nothing.
func (l *Ledger) Run(ctx context.Context) error {
	for failing := false; ctx.Err() == nil; {
		reloaded := l.Config.Changed()
		if len(budgetsIn(l.Config.Get())) > 0 {
			// Saving must not wait long for this. A read that is cut short goes on next time.
			reading, cancel := context.WithTimeout(ctx, SyncEvery)
			if err := l.read(reading); err != nil {
				l.Log.Debug("the fleet's spend could not be read", "err", err)
			}
			cancel()
		} else if len(l.copyUnsaved()) == 0 {
			select {
			case <-ctx.Done():
			case <-l.changed:
			case <-reloaded:
			}
			continue
		}
		if !bus.Pause(ctx, SyncEvery) {
			break
		}
		err := l.save(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			l.Log.Warn("usage cannot be stored, and is kept in memory until it can", "err", err)
		}
		failing = err != nil
	}
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastSaveTimeout)
	defer cancel()
	if err := bus.Persist(last, l.save); err != nil {
		l.Log.Error("the latest billed lookups could not be stored, and are missing from usage", "err", err)
	}
	return nil
}

// copyUnsaved gives a copy of each unsaved page, by its original.
func (l *Ledger) copyUnsaved() map[*page]*page {
	l.mu.Lock()
	defer l.mu.Unlock()
	copies := make(map[*page]*page, len(l.unsaved))
	for p := range l.unsaved {
		copied := *p
		copied.Lines = slices.Clone(p.Lines)
		copies[p] = &copied
	}
	return copies
}

func (l *Ledger) save(ctx context.Context) error {
	for p, copied := range l.copyUnsaved() {
		if err := copied.write(ctx, l.Bus); err != nil {
			return err
		}
		l.mu.Lock()
		if p.charges == copied.charges {
			delete(l.unsaved, p)
		}
		l.mu.Unlock()
	}
	return nil
}

// read takes in the pages that other processes have written today, since it last looked.
func (l *Ledger) read(ctx context.Context) (err error) {
	l.mu.Lock()
	d := l.currentDay()
	l.mu.Unlock()
	if time.Since(d.readAll) >= rereadEvery { // only this goroutine uses these two
		d.read, d.readAll = 0, time.Now()
	}
	d.read, err = readDay(ctx, l.Bus, d.start, d.read, func(m bus.Message) error {
		l.mu.Lock()
		own := slices.ContainsFunc(d.own, func(p *page) bool { return p.subject == m.Subject })
		l.mu.Unlock()
		if own {
			return nil
		}
		p, err := decodePage(m)
		if err != nil {
			l.Log.Warn("a page of usage cannot be read, and counts against no budget", "err", err)
			return nil
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		d.takeIn(p)
		return nil
	})
	return err
}

// takeIn adds what a page has gained since it was last read.
func (d *ledgerDay) takeIn(p *page) {
	known := d.others[p.subject]
	for i, now := range p.Lines {
		if i == len(known) {
			known = append(known, line{})
		}
		if now.Cost > known[i].Cost {
			d.add(now.Item, now.Cost-known[i].Cost)
			known[i] = now
		}
	}
	d.others[p.subject] = known
}
