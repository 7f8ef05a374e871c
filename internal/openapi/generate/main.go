// Command generate writes the OpenAPI document that package openapi serves. Run
// it with `go generate ./internal/openapi`.
//
// The routes, and the messages that tenants use, are written by hand in the YAML
// files here. The operator API's bodies are derived from their Go types. That
// imports every role, which is why it is not done at run time.
package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"os"

	"go.yaml.in/yaml/v3"
)

var (
	//go:embed public.yaml
	publicYAML []byte
	//go:embed operator.yaml
	operatorYAML []byte
)

// document is the top level of an OpenAPI document. The values in its maps and
// lists are copied from the YAML files without being looked at.
type document struct {
	OpenAPI    string                    `json:"openapi"`
	Info       map[string]string         `json:"info"`
	Servers    []any                     `json:"servers"`
	Security   []any                     `json:"security"`
	Tags       []any                     `json:"tags"`
	Paths      map[string]any            `json:"paths"`
	Components map[string]map[string]any `json:"components"`
}

func main() {
	text, err := build()
	if err == nil {
		err = os.WriteFile("openapi.json", text, 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func build() ([]byte, error) {
	var public, operator document
	if err := yaml.Unmarshal(publicYAML, &public); err != nil {
		return nil, fmt.Errorf("read public.yaml: %w", err)
	}
	if err := yaml.Unmarshal(operatorYAML, &operator); err != nil {
		return nil, fmt.Errorf("read operator.yaml: %w", err)
	}
	public.Info["version"] = "@VERSION@" // package openapi puts in the build's own
	maps.Copy(public.Paths, operator.Paths)
	for t, name := range derived {
		public.Components["schemas"][name] = objectSchema(t)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "\t")
	err := encoder.Encode(public)
	return text.Bytes(), err
}
