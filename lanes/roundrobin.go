package lanes

// RoundRobin gives turns to classes by deficit round robin, each turn costing
// one. P0 has no weight: it goes first whenever it is ready.
type RoundRobin struct {
	weights [Classes]int
	current Class
	deficit int
}

// NewRoundRobin shares turns by these weights. One below 1 counts as 1, so no
// class starves.
func NewRoundRobin(weights [Classes]int) *RoundRobin {
	for c := range weights {
		weights[c] = max(1, weights[c])
	}
	return &RoundRobin{weights: weights, current: P1, deficit: weights[P1]}
}

// Next picks the class whose turn it is, or reports that none is ready. A
// class that is not ready loses the rest of its round.
func (r *RoundRobin) Next(ready func(Class) bool) (Class, bool) {
	if ready(P0) {
		return P0, true
	}
	// The current class may have no turns left, so it is visited twice.
	for range Classes {
		if r.deficit > 0 && ready(r.current) {
			r.deficit--
			return r.current, true
		}
		r.current = r.current%P3 + 1
		r.deficit = r.weights[r.current]
	}
	return 0, false
}
