// Package openapi serves the OpenAPI 3 document of both listeners.
//
// Routes, and the messages that tenants use, are written in the YAML files
// here. The operator API's bodies are derived from their Go types.
package openapi

import (
	_ "embed"
	"fmt"
	"maps"
	"net/http"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/fuseline/fuseline/internal/version"
	"github.com/fuseline/fuseline/internal/wire"
)

// Pattern is the route at which the document is served.
const Pattern = "GET /v1/openapi.json"

var (
	//go:embed public.yaml
	publicYAML []byte
	//go:embed operator.yaml
	operatorYAML []byte
)

// document has the parts that are put together here. What is inside them
// passes through as written.
type document struct {
	OpenAPI    string                    `json:"openapi"`
	Info       map[string]string         `json:"info"`
	Servers    []any                     `json:"servers"`
	Security   []any                     `json:"security"`
	Tags       []any                     `json:"tags"`
	Paths      map[string]any            `json:"paths"`
	Components map[string]map[string]any `json:"components"`
}

var build = sync.OnceValues(func() ([]byte, error) {
	var public, operator document
	if err := yaml.Unmarshal(publicYAML, &public); err != nil {
		return nil, fmt.Errorf("read public.yaml: %w", err)
	}
	if err := yaml.Unmarshal(operatorYAML, &operator); err != nil {
		return nil, fmt.Errorf("read operator.yaml: %w", err)
	}
	public.Info["version"] = version.Number
	maps.Copy(public.Paths, operator.Paths)
	for t, name := range derived {
		public.Components["schemas"][name] = objectSchema(t)
	}
	return wire.Marshal(public)
})

// Serve answers with the document.
func Serve(w http.ResponseWriter, _ *http.Request) {
	body, err := build()
	if err != nil {
		wire.WriteProblem(w, wire.Unavailable(err.Error()))
		return
	}
	w.Header().Set("Access-Control-Allow-Origin", "*") // for viewers and generators that run in a browser
	wire.Write(w, http.StatusOK, body)
}
