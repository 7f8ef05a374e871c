package money

// Bill is what some lookups cost, by provider. A nil Bill is one of no cost.
type Bill map[string]Amount

// Add gives the bill with another's amounts added. Like append, it may change b.
func (b Bill) Add(other Bill) Bill {
	for provider, cost := range other {
		if b == nil {
			b = make(Bill, len(other))
		}
		b[provider] = b[provider].Plus(cost)
	}
	return b
}

// Total is the sum for all providers.
func (b Bill) Total() (total Amount) {
	for _, cost := range b {
		total = total.Plus(cost)
	}
	return total
}
