package archivist

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/follower"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/when"
)

// firstReleaseTimeout outlasts the restart of a process, which is silent meanwhile.
const firstReleaseTimeout = time.Minute

var errBehindTrim = errors.New("the stream no longer has verdicts that this archive lacks")

// member is this archivist's part in the roster.
type member struct {
	// answersUntil is in Unix nanoseconds. Until then no peer gives this archivist up, so
	// the stream has whatever the archive lacks.
	answersUntil atomic.Int64

	mu sync.Mutex
	// synced are the positions that were on disk lately, oldest first.
	synced []syncedPosition
	// steadySince is when the present run of successful beats began, and zero after a failed one.
	steadySince time.Time
	// formerID is that of an archive that a copy has replaced.
	formerID    string
	duplicateAt time.Time
}

type syncedPosition struct {
	bus.Position
	at time.Time
}

// done remembers a position that is on disk, and gives the latest that has been for a whole window.
func (m *member) done(now time.Time, p bus.Position) (_ bus.Position, found bool) {
	if n := len(m.synced); n > 0 && (m.synced[n-1].Epoch != p.Epoch || m.synced[n-1].Seq > p.Seq) {
		m.synced = nil // the stream has been replaced
	}
	m.synced = append(m.synced, syncedPosition{p, now})
	for len(m.synced) > 1 && now.Sub(m.synced[1].at) >= history.Window {
		m.synced = m.synced[1:]
	}
	return m.synced[0].Position, now.Sub(m.synced[0].at) >= history.Window
}

// keepRoster beats and trims until ctx ends, or the trim is found to have passed this archive.
func (a *Archivist) keepRoster(ctx context.Context) {
	for next := time.Now().Add(checkEvery); bus.Pause(ctx, time.Until(next)); {
		next = time.Now().Add(checkEvery)
		// One that cannot store anything must not hold the stream for ever.
		if err := a.follower.Halted(); err != nil && !errors.Is(err, follower.ErrStarting) && !errors.Is(err, errBehindTrim) {
			continue
		}
		roster, err := a.beat(ctx)
		if errors.Is(err, errBehindTrim) {
			return
		}
		if err == nil {
			err = a.Bus.RefreshLimits(ctx)
		}
		if err == nil {
			err = a.trim(ctx, roster)
		}
		if err != nil {
			a.Log.Debug("the verdict stream was not trimmed", "err", err)
		}
	}
}

// beat syncs the archive, and says so in the roster. It returns errBehindTrim if the trim has passed the archive.
func (a *Archivist) beat(ctx context.Context) (bus.Roster, error) {
	at, _ := a.follower.Shown()
	if err := a.archive.Load().Sync(); err != nil {
		return bus.Roster{}, &follower.Halt{Err: err}
	}
	m, now := &a.member, time.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	done, ripe := m.done(now, at.Position)
	roster, err := a.changeRoster(ctx, func(r *bus.Roster, end bus.Position) error {
		if len(r.Archivists) == 0 && at.Epoch != "" { // NATS has lost the roster, and maybe verdicts that only archives have
			r.Trimmed.Epoch = end.Epoch
		}
		if behindTrim(at, r.Trimmed) {
			return errBehindTrim
		}
		own := a.enter(r, now)
		if ripe {
			own.Done = done
		} else if own.Done.Epoch != at.Epoch || own.Done.Seq > at.Seq {
			own.Done = bus.Position{}
		}
		r.Archivists[a.archive.Load().ID()] = own
		a.advanceTrim(r, now, end)
		return nil
	})
	switch {
	case err != nil:
		m.steadySince = time.Time{}
		return roster, err
	case m.steadySince.IsZero() || now.UnixNano() > m.answersUntil.Load():
		m.steadySince = now
	}
	m.answersUntil.Store(now.Add(bus.ArchivistTimeout / 2).UnixNano())
	return roster, nil
}

// behindTrim reports whether an archive lacks what the stream no longer has.
func behindTrim(at follower.Position, trimmed bus.Position) bool {
	switch {
	case trimmed.Epoch == "":
		return false
	case at.Epoch == "":
		return true
	case at.Epoch == trimmed.Epoch:
		return trimmed.Seq > at.Read()
	default:
		return trimmed.Seq > 0
	}
}

// enter renews this archivist's entry, and gives it. It needs the member's lock.
func (a *Archivist) enter(r *bus.Roster, now time.Time) bus.Archivist {
	m, id := &a.member, a.archive.Load().ID()
	delete(r.Archivists, m.formerID)
	own := r.Archivists[id]
	own.Seen = now.UTC()
	r.Archivists[id] = own
	r.DuplicateAt = when.Latest(r.DuplicateAt, m.duplicateAt)
	return own
}

// advanceTrim decides how far the stream may be trimmed. It needs the member's lock.
//
// After an outage of NATS everybody has been silent. So silence counts only once this
// archivist has itself been heard for a while.
func (a *Archivist) advanceTrim(r *bus.Roster, now time.Time, end bus.Position) {
	var steady time.Duration
	if since := a.member.steadySince; !since.IsZero() && now.UnixNano() <= a.member.answersUntil.Load() {
		steady = now.Sub(since)
	}
	if steady >= history.Window {
		maps.DeleteFunc(r.Archivists, func(_ string, other bus.Archivist) bool { return now.Sub(other.Seen) > bus.ArchivistTimeout })
	}
	if now.Sub(a.FirstReleaseHeard()) < firstReleaseTimeout {
		r.Trimming, r.Upgrading = false, true
		return
	}
	if steady < checkEvery/2 {
		return
	}
	r.Trimming, r.Upgrading = true, false
	least := end.Seq
	for _, other := range r.Archivists {
		if other.Done.Epoch != end.Epoch {
			return
		}
		least = min(least, other.Done.Seq)
	}
	if least > r.Trimmed.Seq {
		r.Trimmed = bus.Position{Epoch: end.Epoch, Seq: least}
	}
}

// changeRoster stores what change makes of the roster, given the stream's end.
func (a *Archivist) changeRoster(ctx context.Context, change func(r *bus.Roster, end bus.Position) error) (bus.Roster, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	for {
		r, revision, err := a.Bus.Roster(ctx)
		if errors.Is(err, bus.ErrNewerFormat) {
			return r, &follower.Halt{Err: err}
		} else if err != nil {
			return r, err
		}
		end, err := a.Bus.End(ctx, bus.StreamVerdicts)
		if err != nil {
			return r, err
		}
		if r.Archivists == nil {
			r.Archivists = map[string]bus.Archivist{}
		}
		if r.Trimmed.Epoch != "" && (r.Trimmed.Epoch != end.Epoch || r.Trimmed.Seq > end.Seq) {
			r.Trimmed = bus.Position{Epoch: end.Epoch} // what was trimmed was of an earlier stream
		}
		if err := change(&r, end); err != nil {
			return r, err
		}
		if err := a.Bus.PutRoster(ctx, r, revision); !errors.Is(err, bus.ErrConflict) {
			return r, err
		}
	}
}
