package bus

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const limitsKey = "limits"

var limitsFormat = Format{Name: "limits", Newest: 1}

// Limits say how much is stored. Zero is no bound, or one replica.
//
// Each process has its own from its config. The fleet's are the largest that any has
// asked for since the last Shrink, so one process with an old or wrong file deletes nothing.
type Limits struct {
	Replicas int `json:"replicas"`
	// VerdictAge and MaxVerdicts are relaxed while archivists keep the verdicts.
	VerdictAge  time.Duration `json:"verdict_age"`
	MaxVerdicts int64         `json:"max_verdicts"`
	OutcomeAge  time.Duration `json:"outcome_age"`
	// HistoryAge and MaxHistory are the archives'.
	HistoryAge time.Duration `json:"history_age"`
	MaxHistory int64         `json:"max_history"`
	// TenantAges replace HistoryAge for some tenants. The map is shared, and never changed.
	TenantAges map[string]time.Duration `json:"tenant_ages,omitempty"`
}

// Equal reports whether all the limits are the same.
func (l Limits) Equal(o Limits) bool { return reflect.DeepEqual(l, o) }

func (l Limits) ageOf(tenant string) time.Duration {
	if age, own := l.TenantAges[tenant]; own {
		return age
	}
	return l.HistoryAge
}

// tenantsOf names those that have an age of their own in either.
func tenantsOf(a, b Limits) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a.TenantAges)), maps.Keys(b.TenantAges)))))
}

// withAges is l with new TenantAges. A tenant whose age is HistoryAge is left out, so that it follows that one.
func (l Limits) withAges(tenants []string, ageOf func(tenant string) time.Duration) Limits {
	l.TenantAges = nil
	for _, tenant := range tenants {
		if age := ageOf(tenant); age != l.HistoryAge {
			if l.TenantAges == nil {
				l.TenantAges = map[string]time.Duration{}
			}
			l.TenantAges[tenant] = age
		}
	}
	return l
}

type storedLimits struct {
	Format int `json:"format"`
	Limits
}

// less compares two bounds, of which zero is the largest.
func less[T ~int64](a, b T) bool { return a > 0 && (b <= 0 || a < b) }

func larger[T ~int64](a, b T) T {
	if less(a, b) {
		return b
	}
	return a
}

// AtLeast has the larger of each limit.
func (l Limits) AtLeast(o Limits) Limits {
	return Limits{
		Replicas: max(1, l.Replicas, o.Replicas), VerdictAge: larger(l.VerdictAge, o.VerdictAge), MaxVerdicts: larger(l.MaxVerdicts, o.MaxVerdicts),
		OutcomeAge: larger(l.OutcomeAge, o.OutcomeAge), HistoryAge: larger(l.HistoryAge, o.HistoryAge), MaxHistory: larger(l.MaxHistory, o.MaxHistory),
	}.withAges(tenantsOf(l, o), func(tenant string) time.Duration { return larger(l.ageOf(tenant), o.ageOf(tenant)) })
}

// Lowered is l with each limit that went down from one config to the next. It raises none.
func (l Limits) Lowered(from, to Limits) Limits {
	before := l
	if to.Replicas < from.Replicas {
		l.Replicas = min(l.Replicas, max(1, to.Replicas))
	}
	lower(&l.VerdictAge, from.VerdictAge, to.VerdictAge)
	lower(&l.MaxVerdicts, from.MaxVerdicts, to.MaxVerdicts)
	lower(&l.OutcomeAge, from.OutcomeAge, to.OutcomeAge)
	lower(&l.HistoryAge, from.HistoryAge, to.HistoryAge)
	lower(&l.MaxHistory, from.MaxHistory, to.MaxHistory)
	return l.withAges(tenantsOf(before, to), func(tenant string) time.Duration {
		age := before.ageOf(tenant)
		// Two configs that both lack a tenant's own age may just be old, so their default says nothing of it.
		if from.TenantAges[tenant] > 0 || to.TenantAges[tenant] > 0 || from.HistoryAge == 0 {
			lower(&age, from.ageOf(tenant), to.ageOf(tenant))
		}
		return age
	})
}

func lower[T ~int64](limit *T, from, to T) {
	if less(to, from) && less(to, *limit) {
		*limit = to
	}
}

// Cuts has a line for each limit that is lower in to.
func (l Limits) Cuts(to Limits) (lines []string) {
	if replicas := max(1, to.Replicas); replicas < l.Replicas {
		lines = append(lines, "nats.replicas: "+strconv.Itoa(l.Replicas)+" -> "+strconv.Itoa(replicas))
	}
	lines = appendCut(lines, "retention.verdicts, in NATS", l.VerdictAge, to.VerdictAge)
	lines = appendCut(lines, "retention.verdicts, in history", l.HistoryAge, to.HistoryAge)
	lines = appendCut(lines, "retention.max_verdicts, in NATS", l.MaxVerdicts, to.MaxVerdicts)
	lines = appendCut(lines, "retention.max_verdicts, in history", l.MaxHistory, to.MaxHistory)
	lines = appendCut(lines, "retention.outcomes", l.OutcomeAge, to.OutcomeAge)
	for _, tenant := range tenantsOf(l, to) {
		lines = appendCut(lines, "tenants."+tenant+".retention", l.ageOf(tenant), to.ageOf(tenant))
	}
	return lines
}

func appendCut[T ~int64](lines []string, name string, from, to T) []string {
	switch {
	case !less(to, from):
		return lines
	case from <= 0:
		return append(lines, fmt.Sprintf("%s: no bound -> %v", name, to))
	}
	return append(lines, fmt.Sprintf("%s: %v -> %v", name, from, to))
}

// Limits are the fleet's, as this process last read them.
func (b *Bus) Limits() Limits {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limits
}

func (b *Bus) setLimits(l Limits) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.limits.Equal(l) { // a map that stays the same one is quick to compare
		b.limits = l
	}
}

// RefreshLimits reads the fleet's limits again, which another process may have changed.
// If NATS has lost them it stores them again, before a process that starts can put its own there.
func (b *Bus) RefreshLimits(ctx context.Context) error {
	stored, revision, err := b.readLimits(ctx)
	if err != nil {
		return err
	}
	if revision == 0 {
		return b.raiseLimits(ctx, b.Limits())
	}
	b.setLimits(stored)
	return nil
}

func (b *Bus) readLimits(ctx context.Context) (_ Limits, revision uint64, _ error) {
	var stored storedLimits
	revision, err := b.ReadState(ctx, limitsKey, &stored)
	if err = cmp.Or(err, limitsFormat.Check(stored.Format)); err != nil {
		return Limits{}, 0, fmt.Errorf("read the fleet's limits: %w", err)
	}
	return stored.Limits, revision, nil
}

// raiseLimits makes the fleet's limits at least those asked for, and those that the streams have.
func (b *Bus) raiseLimits(ctx context.Context, asked Limits) error {
	for attempt := 1; ; attempt++ {
		stored, revision, err := b.readLimits(ctx)
		if err != nil {
			return err
		}
		fleet, err := b.atLeastTheStreams(ctx, asked, revision == 0)
		if err != nil {
			return err
		}
		if revision != 0 {
			fleet = fleet.AtLeast(stored)
		} else if known := b.Limits(); known.Replicas > 0 { // NATS has lost them
			fleet = fleet.AtLeast(known)
		}
		if !fleet.Equal(stored) {
			err = b.WriteState(ctx, limitsKey, storedLimits{limitsFormat.Written(), fleet}, revision)
		}
		// A value that is damaged conflicts for ever, and is mended only once the process has started.
		if conflict := errors.Is(err, ErrConflict); err == nil || conflict && attempt == 5 {
			b.setLimits(fleet)
			return nil
		} else if !conflict {
			return fmt.Errorf("store the fleet's limits: %w", err)
		}
	}
}

// atLeastTheStreams covers what the first release or an operator has set. In that release the
// verdict stream was all of history, so it also gives history's limits if those are unknown.
func (b *Bus) atLeastTheStreams(ctx context.Context, l Limits, historyToo bool) (Limits, error) {
	for _, name := range []string{StreamVerdicts, StreamOutcomes} {
		attempt, cancel := context.WithTimeout(ctx, AttemptTimeout)
		stream, err := b.JS.Stream(attempt, name)
		if cancel(); errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		} else if err != nil {
			return l, fmt.Errorf("read the limits of %s: %w", name, err)
		}
		c, has := stream.CachedInfo().Config, l
		has.Replicas = c.Replicas
		if name == StreamOutcomes {
			has.OutcomeAge = c.MaxAge
		} else if c.MaxMsgs > 0 { // or else its limits are relaxed
			has.VerdictAge, has.MaxVerdicts = c.MaxAge, c.MaxMsgs
			if historyToo && less(l.VerdictAge, c.MaxAge) {
				has.HistoryAge = c.MaxAge
			}
			if historyToo && less(l.MaxVerdicts, c.MaxMsgs) {
				has.MaxHistory = c.MaxMsgs
			}
		}
		l = l.AtLeast(has)
	}
	return l, nil
}

// Shrink sets each of the fleet's limits that is lower in to than in from, which deletes what
// is beyond it. If that is any, it first calls approve with the Cuts, and it returns them.
func (b *Bus) Shrink(ctx context.Context, from, to Limits, approve func(cuts []string) error) ([]string, error) {
	if err := b.raiseLimits(ctx, to); err != nil {
		return nil, err
	}
	before := b.Limits()
	after := before.Lowered(from, to)
	cuts := before.Cuts(after)
	if len(cuts) == 0 {
		return nil, nil
	}
	if err := approve(cuts); err != nil {
		return nil, err
	}
	err := Persist(ctx, func(ctx context.Context) error {
		for {
			_, revision, err := b.readLimits(ctx)
			if err == nil {
				err = b.WriteState(ctx, limitsKey, storedLimits{limitsFormat.Written(), after}, revision)
			}
			if !errors.Is(err, ErrConflict) {
				return err
			}
		}
	})
	if err != nil {
		return nil, fmt.Errorf("store the fleet's limits: %w", err)
	}
	b.setLimits(after)
	if after.Replicas < before.Replicas {
		if err := b.dropReplicas(ctx, after.Replicas); err != nil {
			return nil, err
		}
	}
	return cuts, b.ensureStreams(ctx)
}

// dropReplicas also reaches the streams that only other roles declare.
func (b *Bus) dropReplicas(ctx context.Context, replicas int) error {
	streams, err := b.Streams(ctx)
	if err != nil {
		return err
	}
	for name, info := range streams {
		if info.Config.Replicas > replicas {
			info.Config.Replicas = replicas
			err := Persist(ctx, func(ctx context.Context) error {
				_, err := b.JS.UpdateStream(ctx, info.Config)
				return err
			})
			if err != nil {
				return fmt.Errorf("drop replicas of %s: %w", name, err)
			}
		}
	}
	return nil
}
