// Package openapi serves the OpenAPI 3 document of both listeners. The document
// is generated: change its sources in the folder generate, not openapi.json.
package openapi

import (
	_ "embed"
	"net/http"
	"strings"

	"github.com/fuseline/fuseline/internal/version"
	"github.com/fuseline/fuseline/internal/wire"
)

// Pattern is the route at which the document is served.
const Pattern = "GET /v1/openapi.json"

//go:generate go run ./generate
//go:embed openapi.json
var document string

// Serve answers with the document, which names this build's version.
func Serve(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*") // for viewers and generators that run in a browser
	wire.Write(w, http.StatusOK, []byte(strings.Replace(document, "@VERSION@", version.Number, 1)))
}
