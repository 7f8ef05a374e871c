package lanes

import "time"

const (
	// A start earns a little less than one credit, so a standing queue shrinks.
	earned, earnedWhenCrowded = 0.95, 0.75

	maxCredits = 64 // the most that a class can save up
	// reserve is how many of those the busiest tenant must leave for the others.
	reserve = 32

	usageHalfLife = 5 * time.Second
)

// shares divides the room between the soft and the hard ceiling. Starts earn
// credits, which are dealt to the classes by weight, and an admission spends one.
type shares struct {
	turns   *RoundRobin
	undealt float64 // the fraction of a credit that no class has yet
	credits [Classes]int

	usage   [Classes]map[string]float64 // recent admissions, by tenant
	busiest [Classes]float64
	aged    time.Time
}

func newShares(now time.Time) shares {
	s := shares{aged: now}
	for c := range s.credits {
		s.credits[c] = maxCredits
		s.usage[c] = make(map[string]float64)
	}
	return s
}

func (s *shares) earn(crowded bool) {
	if crowded {
		s.undealt += earnedWhenCrowded
	} else {
		s.undealt += earned
	}
	for ; s.undealt >= 1; s.undealt-- {
		if class, ok := s.turns.Next(s.hasRoom); ok {
			s.credits[class]++
		}
	}
}

func (s *shares) hasRoom(class Class) bool { return class != P0 && s.credits[class] < maxCredits }

// relativeUsage is a tenant's recent admissions over the busiest tenant's.
func (s *shares) relativeUsage(class Class, tenant string) float64 {
	return s.usage[class][tenant] / max(1, s.busiest[class])
}

// spend takes a credit, unless those left are reserved for quieter tenants.
func (s *shares) spend(class Class, relativeUsage float64) bool {
	if float64(s.credits[class]) <= reserve*relativeUsage {
		return false
	}
	s.credits[class]--
	return true
}

func (s *shares) admitted(class Class, tenant string) {
	s.usage[class][tenant]++
	s.busiest[class] = max(s.busiest[class], s.usage[class][tenant])
}

// age halves the usage once for each half-life gone by, and forgets tenants
// that have left.
func (s *shares) age(now time.Time) {
	halvings := now.Sub(s.aged) / usageHalfLife
	if halvings == 0 {
		return
	}
	s.aged = now
	divisor := float64(uint64(1) << min(halvings, 62))
	for class, usage := range s.usage {
		s.busiest[class] /= divisor
		for tenant := range usage {
			if usage[tenant] /= divisor; usage[tenant] < 1 {
				delete(usage, tenant)
			}
		}
	}
}
