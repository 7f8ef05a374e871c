package vendors_test

import (
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/sim"
)

func TestALookupIsBillableWhenTheSimulatorBillsIt(t *testing.T) {
	for _, v := range []vendor{twilio, legacy, hlr, fullIdentity, camara("v2", "client_credentials", "check")} {
		s, url := carriertest.Simulate(t, sim.Options{})
		adapter, q := v.At(t, url), carriertest.Query
		compare := func(what any) {
			before := s.Billed(v.Sim).Calls
			if result := carriertest.Lookup(t, adapter, q); result.Billable != (s.Billed(v.Sim).Calls > before) {
				t.Errorf("%s, %+v: the simulator disagrees with %+v", v.Sim, what, result)
			}
		}
		for _, ending := range []string{sim.EndSwapped, sim.EndInvalid, sim.EndNoData, sim.EndLandline, "123456"} {
			q.Phone = "+447400" + ending
			compare(ending)
		}
		for _, b := range []sim.Behaviour{
			{ErrorStatus: 503}, {ErrorStatus: 200}, {Throttle: true}, {SpentCredit: true}, {Proxy: true},
			{FailPackages: []string{sim.All}}, {FailPackages: []string{"sim_swap"}}, {RefusePackages: []string{sim.All}},
		} {
			s.Set(v.Sim, sim.All, b)
			compare(b)
		}
	}
}
