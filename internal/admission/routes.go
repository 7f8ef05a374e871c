package admission

import (
	"net/http"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/wire"
)

// Routes adds admission's part of the operator API.
func (f *Fleet) Routes(mux *admin.Mux) {
	mux.Handle("GET /admin/v1/admission", admin.View, admin.AllTenants, func(w http.ResponseWriter, _ *admin.Request) error {
		wire.WriteJSON(w, http.StatusOK, f.Snapshot())
		return nil
	})
}
