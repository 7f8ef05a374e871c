package sim

import (
	"errors"
	"time"
)

// PresetSlow names slow carriers: every provider has the latency that [Slow] gives it.
const PresetSlow = "slow"

// DefaultSigma is the spread of slow carriers' latency unless another is given.
const DefaultSigma = 0.6

// These are assumptions, not vendors' figures.
var slowMedians = map[string]time.Duration{
	Twilio: 300 * time.Millisecond,
	HLR:    500 * time.Millisecond,
	CAMARA: 500 * time.Millisecond,
	Vonage: 800 * time.Millisecond,
	Legacy: 800 * time.Millisecond,
}

// Slow is a provider's behaviour among slow carriers, to which a caller may add faults.
func Slow(provider string, sigma float64) Behaviour {
	return Behaviour{Latency: slowMedians[provider], Sigma: sigma}
}

// SetPreset replaces every provider's behaviour, and leaves countries their own.
func (s *Sim) SetPreset(name string, sigma float64) error {
	if name != PresetSlow {
		return errors.New("the only preset is " + PresetSlow)
	}
	for _, provider := range providers {
		if err := s.set(provider, All, new(Slow(provider, sigma))); err != nil {
			return err
		}
	}
	return nil
}
