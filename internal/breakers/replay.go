package breakers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// ReplayRequest asks what other rules would have done.
type ReplayRequest struct {
	// From and To bound the period. Zero is as far as outcomes are kept.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Default is for the recorded providers that Providers leaves out.
	Default   ReplayRules            `json:"default"`
	Providers map[string]ReplayRules `json:"providers,omitempty"`
}

// ReplayRules are a config's breaker section, with durations in milliseconds.
type ReplayRules struct {
	WindowMS         float64 `json:"window_ms"`
	MinCalls         int     `json:"min_calls"`
	FailureRate      float64 `json:"failure_rate"`
	SlowP95MS        float64 `json:"slow_p95_ms"`
	StreakFailures   int     `json:"streak_failures"`
	StreakLastingMS  float64 `json:"streak_lasting_ms"`
	CooldownMS       float64 `json:"cooldown_ms"`
	MaxCooldownMS    float64 `json:"max_cooldown_ms"`
	SuccessThreshold int     `json:"success_threshold"`
}

// NewReplayRequest asks about the given settings.
func NewReplayRequest(s health.Settings, from, to time.Time) ReplayRequest {
	millis := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	convert := func(r health.Rules) ReplayRules {
		return ReplayRules{
			millis(r.Window), r.MinCalls, r.FailureRate, millis(r.SlowP95), r.StreakFailures,
			millis(r.StreakLasting), millis(r.Cooldown), millis(r.MaxCooldown), r.SuccessThreshold,
		}
	}
	req := ReplayRequest{From: from, To: to, Default: convert(s.Default), Providers: map[string]ReplayRules{}}
	for name, rules := range s.Providers {
		req.Providers[name] = convert(rules)
	}
	return req
}

func (r ReplayRules) rules(field string) (health.Rules, *streams.Problem) {
	duration := func(ms float64) time.Duration { return time.Duration(min(ms, 1e11)*float64(time.Millisecond) + 0.5) }
	rules := health.Rules{
		Window: duration(r.WindowMS), MinCalls: r.MinCalls, FailureRate: r.FailureRate, SlowP95: duration(r.SlowP95MS),
		StreakFailures: r.StreakFailures, StreakLasting: duration(r.StreakLastingMS),
		Cooldown: duration(r.CooldownMS), MaxCooldown: duration(r.MaxCooldownMS), SuccessThreshold: r.SuccessThreshold,
	}
	if rules.Window <= 0 || rules.Cooldown <= 0 || rules.MinCalls < 1 || rules.SuccessThreshold < 1 || r.FailureRate < 0 || r.FailureRate > 1 {
		return rules, wire.Invalid(field, "needs window_ms, cooldown_ms, min_calls and success_threshold above 0, and failure_rate from 0 to 1")
	}
	return rules, nil
}

func (r ReplayRequest) settings() (health.Settings, *streams.Problem) {
	s := health.Settings{Providers: map[string]health.Rules{}}
	if !r.To.IsZero() && !r.To.After(r.From) {
		return s, wire.Invalid("to", "must be after from")
	}
	var problem *streams.Problem
	if s.Default, problem = r.Default.rules("default"); problem != nil {
		return s, problem
	}
	for name, rules := range r.Providers {
		if s.Providers[name], problem = rules.rules("providers"); problem != nil {
			return s, problem
		}
	}
	return s, nil
}

func (v *View) serveReplay(w http.ResponseWriter, r *admin.Request) error {
	var req ReplayRequest
	if err := r.Decode(&req); err != nil {
		return err
	}
	settings, problem := req.settings()
	if problem != nil {
		return problem
	}
	if !v.replaying.TryLock() {
		return wire.Unavailable("this process is running another replay")
	}
	defer v.replaying.Unlock()
	// A week of outcomes takes longer than any other request. It stops if the caller leaves.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{})
	result, err := replay(r.Context(), v.deps.Bus, settings, req.From, req.To)
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, result)
	return nil
}

var errEnough = errors.New("read far enough")

// readOutcomes hands over entries until none waits or handle returns errEnough.
func readOutcomes(ctx context.Context, b *bus.Bus, subjects []string, after bus.Position, handle func(bus.Message) error) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	err := b.Follow(reading, bus.Following{
		Stream: bus.StreamOutcomes, Subjects: subjects, After: after, Handle: handle, CaughtUp: stop,
		Replaced: func(*jetstream.StreamInfo) error { return errReplaced },
	})
	if err != nil && !errors.Is(err, errEnough) {
		return err
	}
	return ctx.Err()
}

func replay(ctx context.Context, b *bus.Bus, candidate health.Settings, from, to time.Time) (*Replay, error) {
	opening, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	stream, err := b.JS.Stream(opening, bus.StreamOutcomes)
	if err != nil {
		return nil, fmt.Errorf("open the outcome stream: %w", err)
	}
	info := stream.CachedInfo()
	start, err := startingPoint(ctx, b, info, from)
	if err != nil {
		return nil, err
	}
	w := newWhatIf(start.Machine, candidate, from)
	if info.State.FirstSeq > 1 && start.At.After(from) {
		w.note("Outcomes from before " + start.At.Format(time.RFC3339) + " can no longer be replayed.")
	}
	err = readOutcomes(ctx, b, nil, start.Position, func(msg bus.Message) error {
		if msg.Seq > info.State.LastSeq || !to.IsZero() && !msg.Time.Before(to) {
			return errEnough
		}
		e, _ := decodeEntry(msg) // a tick, as it was for the consumer
		return w.apply(msg.Seq, msg.Time.UTC(), e)
	})
	if err != nil {
		return nil, err
	}
	return w.result(), nil
}

// startingPoint gives the latest known state from before the period, or failing
// that the earliest one whose following entries are all still kept.
func startingPoint(ctx context.Context, b *bus.Bus, info *jetstream.StreamInfo, from time.Time) (*state, error) {
	var start *state
	if info.State.FirstSeq <= 1 {
		start = newState()
	}
	err := readOutcomes(ctx, b, []string{subjectCheckpoints}, bus.Position{}, func(msg bus.Message) error {
		s, err := decodeState(msg.Data)
		usable := err == nil && s.Position.Epoch == bus.Epoch(info) && s.Position.Seq+1 >= info.State.FirstSeq
		switch {
		case !usable:
		case start == nil, s.Position.Seq == 0, s.At.Before(from):
			start = s
		default:
			return errEnough
		}
		return nil
	})
	if err == nil && start == nil {
		return nil, wire.Unavailable("the outcome stream was trimmed and holds no checkpoint to start from yet")
	}
	return start, err
}
