package demo

import (
	"net/http"
	"slices"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/wire"
)

// panel is the demo's part of the console.
type panel struct {
	// Key is the demo tenant's, for the playground.
	Key    string   `json:"key"`
	Faults []button `json:"faults"`
	Story  []line   `json:"story"`
}

func (d *demo) routes(mux *admin.Mux) {
	show := func(w http.ResponseWriter, _ *admin.Request) error {
		wire.WriteJSON(w, http.StatusOK, panel{d.secrets.key, d.simulators.buttons(), d.narrator.told()})
		return nil
	}
	mux.Handle("GET /admin/v1/demo", admin.Operate, admin.AllTenants, show)
	mux.Handle("POST /admin/v1/demo/faults", admin.Operate, admin.AllTenants, func(w http.ResponseWriter, r *admin.Request) error {
		var press button
		if err := r.Decode(&press); err != nil {
			return err
		}
		if !slices.ContainsFunc(buttons, func(b button) bool { return b.Name == press.Name }) {
			return wire.Invalid("name", "must be one of the faults that GET /admin/v1/demo lists")
		}
		d.simulators.set(press.Name, press.On)
		return show(w, r)
	})
}
