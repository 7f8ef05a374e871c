package archive

import (
	"time"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/money"
)

func (c *change) addLateCost(late *history.LateCost, now time.Time) error {
	x, err := c.holder(c.sum(late.Key))
	if err == nil && x != nil && !c.expired(x, now) {
		c.charge(x, late.Cost)
	}
	return err
}

// charge adds a cost that no record holds to the verification's head.
func (c *change) charge(x *verification, cost money.Bill) {
	if len(cost) > 0 {
		x.LateCost = x.LateCost.Add(cost)
		c.setHead(x)
	}
}
