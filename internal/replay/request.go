package replay

import (
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Request asks what other rules would have done.
type Request struct {
	// From and To bound the period. Zero is as far as outcomes are kept.
	From time.Time `json:"from,omitzero"`
	To   time.Time `json:"to,omitzero"`
	// Default is for the recorded providers that Providers leaves out.
	Default   Rules            `json:"default"`
	Providers map[string]Rules `json:"providers,omitempty"`
}

// Rules are a config's breaker section, with durations in milliseconds.
type Rules struct {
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

// NewRequest asks about the given settings.
func NewRequest(s health.Settings, from, to time.Time) Request {
	millis := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	convert := func(r health.Rules) Rules {
		return Rules{
			millis(r.Window), r.MinCalls, r.FailureRate, millis(r.SlowP95), r.StreakFailures,
			millis(r.StreakLasting), millis(r.Cooldown), millis(r.MaxCooldown), r.SuccessThreshold,
		}
	}
	req := Request{From: from, To: to, Default: convert(s.Default), Providers: map[string]Rules{}}
	for name, rules := range s.Providers {
		req.Providers[name] = convert(rules)
	}
	return req
}

func (r Rules) rules(field string) (health.Rules, *streams.Problem) {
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

func (r Request) settings() (health.Settings, *streams.Problem) {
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
