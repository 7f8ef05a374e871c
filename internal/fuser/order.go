package fuser

import (
	"context"
	"errors"
	"time"

	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
)

// runOrder gives an order its verdict. It calls started once no call waits for a seat.
func (f *Fuser) runOrder(ctx context.Context, t *task, started func()) error {
	o := t.order
	// A stopping fuser still waits for its calls, which may bring a veto.
	r := &run{f: f, order: o, store: f.writer(o), arrived: t.arrived, start: start{notify: started}, calling: context.Background()}
	taken := verification.Taken{Order: o, Skew: t.arrived.Sub(o.Received)}
	if crashed := t.redelivered || t.late; crashed || !o.NewID {
		var err error
		taken.Found, err = r.store.Earlier(ctx, crashed)
		if reused, ok := errors.AsType[*verdicts.IDReusedError](err); ok {
			r.reply(reused.By)
			return nil
		}
		if err != nil {
			return err
		}
	}
	if t.late {
		r.arrived = time.Now()
	}
	f.prepareRules(ctx, &taken)
	names := verification.Names(o.Plan.Providers)
	taken.Providers = r.providers(names)
	r.withholdFromOrder(&taken)
	if len(taken.Found) == 0 {
		r.expectStages()
	}
	_, err := r.drive(ctx, taken, len(names))
	if errors.Is(err, verdicts.ErrErased) {
		return nil
	}
	return err
}
