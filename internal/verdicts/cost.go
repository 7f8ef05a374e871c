package verdicts

import (
	"context"
	"sync"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/money"
)

// unstoredCost is what a run's calls have cost since it last stored a revision.
type unstoredCost struct {
	mu   sync.Mutex
	bill money.Bill
}

func (u *unstoredCost) add(bill money.Bill) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.bill = u.bill.Add(bill)
}

func (u *unstoredCost) take() (bill money.Bill) {
	u.mu.Lock()
	defer u.mu.Unlock()
	bill, u.bill = u.bill, nil
	return bill
}

// Charge notes a call's cost, which is stored with the run's next revision. Unlike
// the other methods, it may be called from any goroutine.
func (w *Writer) Charge(provider string, cost money.Amount) {
	if cost > 0 {
		w.cost.add(money.Bill{provider: cost})
	}
}

// StoreLateCost stores what no revision has carried, if anything. It tries once,
// since a second copy would count twice.
func (w *Writer) StoreLateCost(ctx context.Context) error {
	bill := w.cost.take()
	if bill == nil || w.store.Erased(w.order) {
		return nil
	}
	msg, err := (&history.LateCost{Key: w.Key, Cost: bill}).Msg()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	_, err = w.store.bus.Append(ctx, msg)
	return err
}
