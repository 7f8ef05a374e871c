package fuser

import "github.com/fuseline/fuseline/internal/bulkhead"

// expectStages tells the bulkheads of the lookups that an order's later stages may make. The
// order counts as started with its first stage, so admission would otherwise give their seats away.
func (r *run) expectStages() {
	o := r.order
	for _, w := range o.Plan.Providers {
		if w.Stage == 0 {
			continue
		}
		if r.expected == nil {
			r.expected = map[string]*bulkhead.Expectation{}
		}
		if p := r.f.Config.Get().Providers[w.Name]; p != nil {
			r.expected[w.Name] = r.f.Bulkheads.Expect(w.Name, p.AccountOf(o.Country))
		}
	}
}
