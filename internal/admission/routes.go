package admission

import (
	"net/http"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/wire"
)

// Routes adds admission's part of the operator API.
func (f *Fleet) Routes(mux *admin.Mux) {
	mux.View("GET /admin/v1/admission", func(w http.ResponseWriter, _ *admin.Request) error {
		wire.WriteJSON(w, http.StatusOK, f.Snapshot())
		return nil
	})
}
