// Package policy puts every config that is in force into the audit log, and says
// how each differs from the one before, even across a restart.
//
// A config is recorded in sections, so that the policy behind one verdict can be shown
// to its tenant without another tenant's. Every process records its own. The records'
// ids come from their contents, so the auditor keeps one of each.
package policy

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/verdicts"
)

// maxBytes keeps a record well under the largest that NATS and the auditor take.
const maxBytes = 128 << 10

// Log records one process's configs. It is safe for concurrent use.
type Log struct {
	bus    *bus.Bus
	config *config.Live
	log    *slog.Logger
	ledger *history.Ledger
}

// NewLog makes a Log. Its hashes are under the ledger's key, which the whole fleet has and the audit log does not.
func NewLog(b *bus.Bus, cfg *config.Live, log *slog.Logger, ledger *history.Ledger) *Log {
	return &Log{bus: b, config: cfg, log: log, ledger: ledger}
}

func (l *Log) settings(cfg *config.Config) config.Settings {
	return cfg.Settings(func(text string) string {
		mark := l.ledger.Mark(history.Token("policy:" + text))
		return hex.EncodeToString(mark[:])
	})
}

// Started records the config that a process starts with, and its changes from the one that
// any process loaded last. Like Reloaded, it tries until ctx ends.
func (l *Log) Started(ctx context.Context, loaded records.Config) error {
	cfg := l.config.Get()
	last, err := l.last(ctx)
	if err != nil {
		return err
	}
	if last != nil {
		loaded.Changes = last.ChangesTo(l.settings(cfg))
	}
	return l.Reloaded(ctx, cfg, time.Now(), loaded)
}

// Reloaded records a config that was put in force at a time.
func (l *Log) Reloaded(ctx context.Context, cfg *config.Config, at time.Time, loaded records.Config) error {
	settings := l.settings(cfg)
	if err := l.record(ctx, cfg, settings, at); err != nil {
		return err
	}
	l.keepRulebook(ctx, cfg)
	loaded.Changes = shorten(loaded.Changes)
	if err := l.bus.Record(ctx, "", records.TypeConfig, at, loaded); err != nil {
		return err
	}
	// After a crash before this, the next start gives the changes again.
	if cfg == l.config.Get() {
		l.remember(ctx, settings)
	}
	return nil
}

// Run stores the config again whenever NATS may have lost it, until ctx ends.
func (l *Log) Run(ctx context.Context) error {
	recordsLost, stateLost := l.bus.Lost(bus.StreamRecords), l.bus.Lost(bus.StreamState)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-recordsLost:
			recordsLost = l.bus.Lost(bus.StreamRecords)
			cfg := l.config.Get()
			_ = l.record(ctx, cfg, l.settings(cfg), time.Now()) // it fails only when ctx ends
		case <-stateLost:
			stateLost = l.bus.Lost(bus.StreamState)
			l.remember(ctx, l.settings(l.config.Get()))
			l.keepRulebook(ctx, l.config.Get())
		}
	}
}

// keepRulebook lets the config's verdicts be explained after it has been replaced. A failure stops nothing.
func (l *Log) keepRulebook(ctx context.Context, cfg *config.Config) {
	ctx, cancel := context.WithTimeout(ctx, bus.LongestElection)
	defer cancel()
	err := bus.Persist(ctx, func(ctx context.Context) error { return verdicts.KeepRulebook(ctx, l.bus, cfg) })
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		l.log.Warn("the config's rules were not stored, so its verdicts will not be explained in full once it is replaced", "err", err)
	}
}

func (l *Log) record(ctx context.Context, cfg *config.Config, settings config.Settings, at time.Time) error {
	for _, section := range sections(cfg.Hash, settings) {
		id := "policy/" + bus.Hash(fmt.Sprint(section)) // fmt sorts a map's keys
		if err := l.bus.Record(ctx, id, records.TypePolicy, at, section); err != nil {
			return fmt.Errorf("record the policy: %w", err)
		}
	}
	return nil
}

// sections makes a config's records.
func sections(hash string, settings config.Settings) (all []records.Policy) {
	paths := map[string][]string{}
	for _, path := range slices.Sorted(maps.Keys(settings)) {
		section := "service"
		if top, rest, _ := strings.Cut(path, "."); top == "tenants" || top == "features" || top == "providers" {
			name, _, _ := strings.Cut(rest, ".") // no name has a dot
			section = top + "." + name
		}
		paths[section] = append(paths[section], path)
	}
	for _, section := range slices.Sorted(maps.Keys(paths)) {
		first, size := len(all), 0
		for _, path := range paths[section] {
			value := settings[path]
			if len(value) > maxBytes {
				value = strings.ToValidUTF8(value[:maxBytes], "") + "…"
			}
			if size += len(path) + len(value); len(all) == first || size > maxBytes {
				all, size = append(all, records.Policy{ConfigHash: hash, Section: section, Settings: map[string]string{}}), len(path)+len(value)
			}
			all[len(all)-1].Settings[path] = value
		}
		for i := range all[first:] {
			part := &all[first+i]
			if tenant, ok := strings.CutPrefix(section, "tenants."); ok {
				part.Tenant = tenant
			}
			if parts := len(all) - first; parts > 1 {
				part.Part, part.Parts = i+1, parts
			}
		}
	}
	return all
}

// shorten leaves out the changes that do not fit in a record. The sections still show them.
func shorten(changes []string) []string {
	size := 0
	for i, change := range changes {
		if size += len(change); size > maxBytes {
			return append(changes[:i:i], fmt.Sprintf("and %d more", len(changes)-i))
		}
	}
	return changes
}
