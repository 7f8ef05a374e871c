package breakers

import (
	"context"
	"errors"
	"maps"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
)

// keepReconciled brings the machine and the record stream back into agreement
// after a stream or a snapshot was lost. It changes the machine only by
// appending entries, so that a replay makes the same changes.
func (l *leader) keepReconciled(ctx context.Context) {
	bus.Every(ctx, reconcileEvery, l.caughtUp, func() {
		if err := l.reconcile(ctx); err != nil {
			l.deps.Log.Debug("the breakers could not be compared with their records", "err", err)
		}
	})
}

func (l *leader) reconcile(ctx context.Context) error {
	known := map[health.Key]health.Transition{}
	l.mu.Lock()
	m := l.state.Machine
	for _, key := range m.Keys() {
		known[key] = m.Last(key)
	}
	ready, settings := l.live && !l.unpublished, m.Settings()
	l.mu.Unlock()
	if !ready {
		return nil
	}
	if err := l.reconcileSettings(ctx, settings); err != nil {
		return err
	}
	newer, err := l.transitions.reconcile(ctx, known)
	for _, published := range newer {
		err = errors.Join(err, appendEntry(ctx, l.deps.Bus, Entry{Adopt: &published}))
	}
	return err
}

func (l *leader) reconcileSettings(ctx context.Context, inForce health.Settings) error {
	own := SettingsOf(l.deps.Config.Get())
	same := own.Default == inForce.Default && maps.Equal(own.Providers, inForce.Providers)
	switch {
	case inForce.Default.Window <= 0:
		return l.appendSettings(ctx)
	case !same && l.deps.Agreed != nil && l.deps.Agreed():
		// They come from a config that no process runs any more.
		return l.appendSettings(ctx)
	case inForce.Version < RulesVersion:
		// An older fuser loaded its config last, or dropped the version from its snapshot.
		return appendEntry(ctx, l.deps.Bus, Entry{RulesVersion: RulesVersion})
	default:
		return nil
	}
}
