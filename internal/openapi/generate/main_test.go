package main

import (
	"bytes"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/streams"
)

func load(t *testing.T) *openapi3.T {
	t.Helper()
	body, err := build()
	if err != nil {
		t.Fatal(err)
	}
	doc, err := openapi3.NewLoader().LoadFromData(body)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestServedDocumentIsCurrent(t *testing.T) {
	want, err := build()
	if err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile("../openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(got, want) {
		t.Error("openapi.json is out of date: run `go generate ./internal/openapi`")
	}
}

func TestDocumentIsValid(t *testing.T) {
	if err := load(t).Validate(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestWrittenSchemasMatchTheirTypes(t *testing.T) {
	schemas := load(t).Components.Schemas
	for _, message := range []any{
		streams.Request{}, streams.Verdict{}, streams.Signal{}, streams.Accepted{}, streams.Feedback{}, streams.Problem{},
		streams.Revocation{}, streams.Subject{}, streams.CallRequest{}, streams.Call{}, streams.CallAttempt{},
		streams.Search{}, streams.Feed{}, streams.Page{}, streams.Erasure{}, streams.Erased{},
	} {
		name := reflect.TypeOf(message).Name()
		got, want := schemas[name].Value, objectSchema(reflect.TypeOf(message))
		if got, want := slices.Sorted(maps.Keys(got.Properties)), slices.Sorted(maps.Keys(want.Properties)); !slices.Equal(got, want) {
			t.Fatalf("%s has the properties %v, and its type %v", name, got, want)
		}
		if !slices.Equal(got.Required, want.Required) {
			t.Errorf("%s requires %v, and its type %v", name, got.Required, want.Required)
		}
		for field, property := range want.Properties {
			if property.Type != "" && !got.Properties[field].Value.Type.Is(property.Type) {
				t.Errorf("%s.%s should be of type %s", name, field, property.Type)
			}
		}
	}
	for _, fact := range (^fusion.Facts(0)).Names() {
		if !slices.Contains(schemas["Fact"].Value.Enum, any(fact)) {
			t.Errorf("the fact %s is missing", fact)
		}
	}
}
