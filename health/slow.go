package health

import "math"

const (
	// slowShare of a provider's calls are slow when its true P95 is at the limit.
	slowShare = 0.05
	// slowChance is so small because the test runs after every call, in every
	// country. At 1 in 20, healthy breakers open within minutes.
	slowChance = 1e-4
)

// tooSlow reports whether so many slow calls are evidence that the true P95 is
// above the limit, by a one-sided binomial test. Two or three calls can never
// be that unlikely, so it is also enough that all were slow.
func tooSlow(slow, calls int) bool {
	if !sampleTooSlow(slow, calls) {
		return false
	}
	if slow == calls {
		return true
	}
	n, k := float64(calls), float64(slow)
	term := math.Exp(logFactorial(n) - logFactorial(k) - logFactorial(n-k) + k*math.Log(slowShare) + (n-k)*math.Log(1-slowShare))
	chance := 0.0
	// Above the mean the terms only shrink, so the sum can stop once they add nothing.
	for ; chance < slowChance && chance+term > chance; k++ {
		chance += term
		term *= (n - k) / (k + 1) * slowShare / (1 - slowShare)
	}
	return chance < slowChance
}

// sampleTooSlow reports whether these calls' own P95 is above the limit, with
// more than one of them slow.
func sampleTooSlow(slow, calls int) bool { return slow > max(1, aboveP95(calls)) }

func logFactorial(n float64) float64 {
	v, _ := math.Lgamma(n + 1)
	return v
}
