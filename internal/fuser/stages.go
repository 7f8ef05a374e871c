package fuser

import "github.com/fuseline/fuseline/internal/bulkhead"

// expectStages announces the lookups of an order's later stages. The order counts as
// started once its first stage has, and admission would take their room for free.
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
