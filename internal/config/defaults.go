package config

import (
	"maps"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/lanes"
)

func (c *Config) setDefaults(*Config) {
	c.NATS = NATS{Replicas: 1, Sync: SyncInterval}
	c.Retention = Retention{
		Verdicts: day, Outcomes: 7 * day, Calls: 7 * day, DeadLetters: 14 * day,
	}
	c.Breaker = Breaker{
		Window: time.Minute, MinCalls: 10, FailureRate: 0.5, SlowP95: 3 * time.Second,
		Streak:   Streak{Failures: 5, Lasting: 15 * time.Second},
		Cooldown: 30 * time.Second, MaxCooldown: 5 * time.Minute, SuccessThreshold: 2,
	}
	c.Admission = Admission{
		SLO:     80 * time.Millisecond,
		Weights: [lanes.Classes]int{lanes.P1: 16, lanes.P2: 3, lanes.P3: 1},
	}
	c.Features = map[string]*Feature{DefaultFeature: {
		Policy: fusion.Policy{
			Posture: fusion.PostureStepUp, OnNoCoverage: fusion.StepUp, MinProviders: 2,
			Veto: map[fusion.Facts]fusion.Decision{
				fusion.SIMSwap: fusion.Deny, fusion.InvalidNumber: fusion.Deny, fusion.Reassigned: fusion.Deny,
			},
			Penalties: map[fusion.Facts]float64{
				fusion.CallForwarding: 0.6, fusion.VoIP: 0.5, fusion.SMSPumping: 0.5,
				fusion.Unreachable: 0.3, fusion.Roaming: 0.05, fusion.Ported: 0,
			},
		},
		SwapWindow: day, Deadline: 2 * time.Second, Grace: 500 * time.Millisecond, HoldFor: day, Audit: AuditNotable,
		FollowUp: defaultFollowUp, OnLateVeto: LateVetoNone,
	}}
}

func (f *Feature) setDefaults(c *Config) {
	*f = *c.Features[DefaultFeature]
	f.Policy.Veto = maps.Clone(f.Policy.Veto)
	f.Policy.Penalties = maps.Clone(f.Policy.Penalties)
	f.Packages = maps.Clone(f.Packages)
}

func (p *Provider) setDefaults(c *Config) {
	p.Timeout, p.MaxConcurrent, p.Breaker = 5*time.Second, 256, c.Breaker
}

func (t *Tenant) setDefaults(*Config) { t.MinTrust = 0.6 }

func (k *Key) setDefaults(*Config) { k.Classes = []lanes.Class{lanes.P1} }

func (t *Token) setDefaults(*Config) { t.Role = RoleViewer }

func (w *Webhook) setDefaults(*Config) {
	w.Timeout, w.MaxBacklog = 15*time.Second, 100_000
	w.Retry = []time.Duration{
		5 * time.Second, 5 * time.Minute, 30 * time.Minute,
		2 * time.Hour, 5 * time.Hour, 10 * time.Hour, 14 * time.Hour, 20 * time.Hour, day,
	}
}

// A revocation is urgent, so its first retries come sooner than a webhook's.
func (r *Receiver) setDefaults(*Config) {
	r.Dialect, r.Timeout = DialectSSF, 10*time.Second
	r.Retry = []time.Duration{
		time.Second, 2 * time.Second, 5 * time.Second, 15 * time.Second, time.Minute,
		5 * time.Minute, 30 * time.Minute, 2 * time.Hour, 6 * time.Hour, day,
	}
}

func (v *Voice) setDefaults(c *Config) {
	v.Language, v.Voice = "en-US", "AWS.Polly.Joanna"
	v.BackupNotice = "We are on our backup systems at the moment."
	v.Confirmation = "Thank you. We have recorded your answer: {result}. Goodbye."
	v.Goodbye = "We did not get an answer. Goodbye."
	v.Receipt = "We recorded your answer to our call: {result}. Your case number is {case_number}."
	v.RingTimeout, v.InputTimeout, v.EventTimeout = 30*time.Second, 15*time.Second, 5*time.Second
	v.Breaker = c.Breaker
	v.Breaker.Streak, v.Breaker.SuccessThreshold = Streak{Failures: 3}, 1
}

func (r *Route) setDefaults(*Config) {
	r.Type, r.BaseURL, r.Timeout = routeTelnyx, "https://api.telnyx.com", 5*time.Second
}

func (a *Alert) setDefaults(*Config) { a.Drills = true }
