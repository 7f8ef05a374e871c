package breakers

// Restricted reports whether any breaker is not closed, or any provider is paused.
func (v *View) Restricted() bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	for _, r := range v.keys {
		if !r.unrestricted() {
			return true
		}
	}
	return false
}

// Allows reports whether a live call would be made without being a probe.
func (v *View) Allows(provider, country string) bool { return v.Check(provider, country).Allowed }
