package app

import (
	"context"
	"net/http"

	"github.com/fuseline/fuseline/internal/openapi"
)

func (w *wiring) wireOpenAPI(context.Context) error {
	if w.ingest != nil {
		w.ingest.Handle(openapi.Pattern, http.HandlerFunc(openapi.Serve))
	}
	return nil
}
