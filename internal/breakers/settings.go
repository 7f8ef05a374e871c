package breakers

import (
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/config"
)

// RulesVersion is the health.Settings.Version that this build puts in force.
const RulesVersion = 1

// SettingsOf gives the breaker rules of every provider and voice route.
func SettingsOf(cfg *config.Config) health.Settings {
	s := health.Settings{Default: rulesOf(cfg.Breaker), Providers: map[string]health.Rules{}, Version: RulesVersion}
	for name, provider := range cfg.Providers {
		s.Providers[name] = rulesOf(provider.Breaker)
	}
	for _, route := range cfg.Voice.Routes {
		s.Providers[config.VoicePrefix+route.Name] = rulesOf(cfg.Voice.Breaker)
	}
	return s
}

func rulesOf(b config.Breaker) health.Rules {
	return health.Rules{
		Window: b.Window, MinCalls: b.MinCalls, FailureRate: b.FailureRate, SlowP95: b.SlowP95,
		StreakFailures: b.Streak.Failures, StreakLasting: b.Streak.Lasting,
		Cooldown: b.Cooldown, MaxCooldown: b.MaxCooldown, SuccessThreshold: b.SuccessThreshold,
	}
}
