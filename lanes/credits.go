package lanes

import "maps"

// forgetAbove is the size at which a table of credits drops those that are full.
const forgetAbove = 1024

// credits shares a resource between senders by weight, as fair queueing does.
// What an admission earns goes to every sender, each in proportion to its weight.
type credits[Sender comparable] struct {
	// Both are in credits for a weight of 1, so earning need not visit each sender.
	earned float64
	spent  map[Sender]float64
}

// share is a sender's weight, the credits that it starts with, and the most that it can save.
type share struct{ weight, first, most float64 }

func (c *credits[Sender]) saved(sender Sender, s share) float64 {
	spent, known := c.spent[sender]
	if !known {
		return s.first
	}
	return min(max(-1, (c.earned-spent)*s.weight), s.most) // an admission may have cost more than it had
}

// alone reports whether there is nobody else to share with.
func (c *credits[Sender]) alone(sender Sender) bool {
	_, known := c.spent[sender]
	return len(c.spent) == 0 || known && len(c.spent) == 1
}

// admit takes an admission's cost from its sender, and deals out what it earns.
func (c *credits[Sender]) admit(sender Sender, s share, costs, earns float64) {
	if c.spent == nil {
		c.spent = make(map[Sender]float64)
	} else if _, known := c.spent[sender]; !known && len(c.spent) >= forgetAbove {
		maps.DeleteFunc(c.spent, func(other Sender, _ float64) bool { return c.saved(other, s) == s.most })
	}
	c.spent[sender] = c.earned + (costs-c.saved(sender, s))/s.weight
	c.earned += earns / s.weight
}
