package history

import (
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/money"
)

var (
	subjectLateCost = bus.VerdictSubject("cost")
	lateCostFormat  = bus.Format{Name: "cost", Newest: 1}
)

// LateCost is what a verification paid for calls that made no revision: a clean late
// answer, a follow-up, or a recheck that changed nothing.
type LateCost struct {
	Key  string     `json:"key"`
	Cost money.Bill `json:"cost"`
}

// Msg makes the cost's message.
func (c *LateCost) Msg() (*nats.Msg, error) { return lateCostFormat.Encode(subjectLateCost, c) }

// Cost is what all of the verification's calls cost, at the prices of their time.
func (v *Verification) Cost() (bill money.Bill) {
	for i := range v.Revisions {
		bill = bill.Add(v.Revisions[i].Cost)
	}
	return bill.Add(v.LateCost)
}
