package archive

import (
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/money"
)

// mark tells an event from the others, also after a rolled-back stream has used its number again.
type mark struct {
	Seq  uint64 `json:"seq"`
	Time int64  `json:"time"`
}

func markOf(e history.Event) mark { return mark{e.Seq, nanos(e.Time)} }

func (m mark) isAfter(other mark) bool { return m.Seq > other.Seq || m.Time > other.Time }

func (c *change) addLateCost(e history.Event) error {
	x, err := c.holder(c.sum(e.LateCost.Key))
	if err == nil && x != nil && !c.expired(x, e.Time) {
		c.charge(x, e.LateCost.Cost, markOf(e))
	}
	return err
}

// charge adds a cost that no record holds to the verification's head. It does so only
// once for an event, though a stream that was rolled back is read again from its start.
func (c *change) charge(x *verification, cost money.Bill, event mark) {
	if len(cost) > 0 && event.isAfter(x.Charged) {
		x.LateCost, x.Charged = x.LateCost.Add(cost), event
		c.setHead(x)
	}
}
