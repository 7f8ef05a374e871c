package telnyx_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	sim "github.com/fuseline/fuseline/internal/sim/telnyx"
)

// Every command that our client sends, every response of the simulator and
// every event must fit the vendor's schema, and use no field that it lacks.
func TestTrafficFitsTheVendorsSpec(t *testing.T) {
	folder := os.Getenv("FUSELINE_SPECS")
	if folder == "" {
		t.Skip("FUSELINE_SPECS does not name a folder with Telnyx's OpenAPI document")
	}
	doc, err := openapi3.NewLoader().LoadFromFile(filepath.Join(folder, "telnyx", "call-control-subset.openapi.json"))
	if err != nil {
		t.Fatal(err)
	}
	check := &specCheck{t: t, doc: doc, seen: map[string]bool{}}
	r := newRig(t, check.exchange, check.event)
	for _, ending := range slices.Sorted(maps.Keys(behaviours)) {
		r.converse(ending)
	}
	for _, fault := range []sim.Fault{sim.SIP503, sim.HTTP503, sim.Throttled} {
		r.sim.Set(sim.Primary, fault)
		r.dial("0101", string(fault))
	}
	r.client.Check(t.Context(), "no such leg")
	r.client.Text(t.Context(), "+12025550101", "Case 1.")
	r.client.Text(t.Context(), "nobody", "Case 1.")

	want := []string{
		"/calls 200", "/calls 429", "/calls 503", "/messages 200", "/messages 422", "/calls/{call_control_id} 200", "/calls/{call_control_id} 422",
		"/calls/{call_control_id}/actions/gather_using_speak 200", "/calls/{call_control_id}/actions/speak 200",
		"/calls/{call_control_id}/actions/speak 422", "/calls/{call_control_id}/actions/hangup 200",
		"call.initiated", "call.answered", "call.dtmf.received", "call.gather.ended", "call.speak.started", "call.speak.ended", "call.hangup",
	}
	eventually(t, "every kind of message to be checked", func() bool {
		check.mu.Lock()
		defer check.mu.Unlock()
		return !slices.ContainsFunc(want, func(kind string) bool { return !check.seen[kind] })
	})
}

type specCheck struct {
	t    *testing.T
	doc  *openapi3.T
	mu   sync.Mutex
	seen map[string]bool
}

func (c *specCheck) exchange(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(request))
		recorded := httptest.NewRecorder()
		next.ServeHTTP(recorded, r)

		parts := strings.Split(strings.TrimPrefix(r.URL.Path, "/v2"), "/")
		if len(parts) > 2 {
			parts[2] = "{call_control_id}"
		}
		path := strings.Join(parts, "/")
		operation := c.doc.Paths.Value(path).GetOperation(r.Method)
		if operation.RequestBody != nil {
			c.fits(path, operation.RequestBody.Value.Content, request)
		}
		response := operation.Responses.Status(recorded.Code)
		if response == nil {
			response = operation.Responses.Default()
		}
		c.fits(path+" "+strconv.Itoa(recorded.Code), response.Value.Content, recorded.Body.Bytes())

		w.WriteHeader(recorded.Code)
		_, _ = w.Write(recorded.Body.Bytes())
	})
}

func (c *specCheck) event(kind string, body []byte) {
	for _, webhook := range c.doc.Webhooks {
		content := webhook.Post.RequestBody.Value.Content
		data := content.Get("application/json").Schema.Value.Properties["data"]
		if data != nil && slices.Contains(data.Value.Properties["event_type"].Value.Enum, any(kind)) {
			c.fits(kind, content, body)
			return
		}
	}
	c.t.Errorf("the spec has no event %s", kind)
}

func (c *specCheck) fits(what string, content openapi3.Content, body []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen[what] = true
	var value map[string]any
	if err := json.Unmarshal(body, &value); err != nil {
		c.t.Errorf("%s: %v", what, err)
	}
	delete(value, "meta") // real events carry it, though their schemas do not
	schema := content.Get("application/json").Schema.Value
	if err := schema.VisitJSON(value); err != nil {
		c.t.Errorf("%s: %.300v", what, err)
	}
	if err := declared(schema, value); err != nil {
		c.t.Errorf("%s: %v", what, err)
	}
}

// declared catches misspelt fields, which the schemas themselves allow.
func declared(schema *openapi3.Schema, value any) error {
	object, _ := value.(map[string]any)
	for name, member := range object {
		property := schema.Properties[name]
		if property == nil {
			return fmt.Errorf("the spec has no field %q", name)
		}
		if err := declared(property.Value, member); err != nil {
			return err
		}
	}
	return nil
}
