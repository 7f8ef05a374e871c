package vendors_test

import (
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/sim"
)

// These tests hold the adapters' requests and the simulator's responses to the
// vendors' schemas or, where there are none, to their examples.

var (
	refused   = sim.Behaviour{RefusePackages: []string{sim.All}}
	failed    = sim.Behaviour{FailPackages: []string{sim.All}}
	revoked   = sim.Behaviour{BadCredentials: true}
	throttled = sim.Behaviour{Throttle: true}
	spent     = sim.Behaviour{SpentCredit: true}
)

// conform is stricter than the schema: a field that it does not list is a fault.
func conform(t *testing.T, schema *openapi3.Schema, value any) {
	t.Helper()
	if err := schema.VisitJSON(value); err != nil {
		t.Errorf("%v does not fit the spec: %v", value, err)
	}
	listed(t, schema, value)
}

func listed(t *testing.T, schema *openapi3.Schema, value any) {
	t.Helper()
	object, _ := value.(map[string]any)
	for name, member := range object {
		if property := propertyOf(schema, name); property == nil {
			t.Errorf("the spec has no field %s", name)
		} else {
			listed(t, property, member)
		}
	}
}

func propertyOf(schema *openapi3.Schema, name string) *openapi3.Schema {
	if property, ok := schema.Properties[name]; ok {
		return property.Value
	}
	for _, choices := range []openapi3.SchemaRefs{schema.AllOf, schema.OneOf, schema.AnyOf} {
		for _, choice := range choices {
			if property := propertyOf(choice.Value, name); property != nil {
				return property
			}
		}
	}
	return nil
}

func withoutNulls(value any) any {
	object, _ := value.(map[string]any)
	for name, member := range object {
		if withoutNulls(member) == nil {
			delete(object, name)
		}
	}
	return value
}

func responseSchema(t *testing.T, operation *openapi3.Operation, status int) *openapi3.Schema {
	t.Helper()
	response := operation.Responses.Value(strconv.Itoa(status))
	if response == nil {
		t.Fatalf("the spec has no status %d", status)
	}
	return response.Value.Content["application/json"].Schema.Value
}

func checkQuery(t *testing.T, operation *openapi3.Operation, e exchange) {
	t.Helper()
	for name := range e.request.URL.Query() {
		if operation.Parameters.GetByInAndName("query", name) == nil {
			t.Errorf("the spec has no parameter %s", name)
		}
	}
}

func TestTwilioFollowsTheSpec(t *testing.T) {
	const path = "/v2/PhoneNumbers/{PhoneNumber}"
	spec := loadSpec(t, "twilio/twilio_lookups_v2.json")
	operation := spec.Paths.Value(path).Get
	for _, e := range converse(t, twilio, refused, failed) {
		if !strings.HasPrefix(e.request.URL.Path, strings.TrimSuffix(path, "{PhoneNumber}")+"+44") {
			t.Errorf("asked %s", e.request.URL.Path)
		}
		checkQuery(t, operation, e)
		query := e.request.URL.Query()
		for name := range strings.SplitSeq(query.Get("Fields"), ",") {
			if propertyOf(responseSchema(t, operation, 200), name) == nil {
				t.Errorf("the spec has no package %s", name)
			}
		}
		conform(t, spec.Components.Schemas["ReassignedNumberParameters"].Value, map[string]any{"last_verified_date": query.Get("LastVerifiedDate")})
		// The schema forbids the nulls that its own examples are full of.
		conform(t, responseSchema(t, operation, e.status), withoutNulls(parse(t, e.answered)))
	}
}

func TestNumberInsightFollowsTheSpec(t *testing.T) {
	spec := loadSpec(t, "vonage/number-insight.yml")
	operation := spec.Paths.Value("/advanced/{format}").Get
	for _, e := range converse(t, legacy) {
		if want := strings.TrimPrefix(spec.Servers[0].URL, "https://api.nexmo.com") + "/advanced/json"; e.request.URL.Path != want {
			t.Errorf("asked %s, want %s", e.request.URL.Path, want)
		}
		checkQuery(t, operation, e)
		conform(t, operation.Parameters.GetByInAndName("query", "number").Schema.Value, e.request.URL.Query().Get("number"))
		answered := parse(t, e.answered).(map[string]any)
		if answered["roaming"] == "unknown" {
			delete(answered, "roaming") // in the vendor's examples, but not in its schema
		}
		conform(t, spec.Components.Schemas["niResponseJsonAdvanced"].Value, answered)
	}
	all := converse(t, legacy, refused, revoked, throttled, spent)
	for _, e := range all[len(all)-4:] {
		resemble(t, "", parse(t, e.answered), parse(t, vendorFile(t, "vonage/number-insight-examples/basic_insight_error.json")))
	}
}

func TestCAMARAFollowsTheSpecs(t *testing.T) {
	for version, file := range camaraSpecs {
		spec := loadSpec(t, file)
		base := strings.TrimPrefix(spec.Servers[0].URL, "{apiRoot}")
		if basePath, ok := spec.Servers[0].Variables["basePath"]; ok {
			base = "/" + basePath.Default
		}
		behaviours := []sim.Behaviour{refused, revoked}
		if version == "v2" {
			behaviours = append(behaviours, throttled, spent)
		}
		for _, grant := range []string{"client_credentials", "jwt_bearer", "ciba"} {
			for _, name := range []string{"check", "retrieve_date"} {
				t.Run(version+" "+grant+" "+name, func(t *testing.T) {
					for _, e := range converse(t, camara(version, grant, name), behaviours...) {
						path := spec.Paths.Value(strings.TrimPrefix(e.request.URL.Path, base))
						if path == nil {
							t.Fatalf("the spec has no path %s", e.request.URL.Path)
						}
						conform(t, path.Post.RequestBody.Value.Content[e.request.Header.Get("Content-Type")].Schema.Value, parse(t, e.asked))
						conform(t, responseSchema(t, path.Post, e.status), parse(t, e.answered))
					}
				})
			}
		}
	}
}

func TestCAMARAsOtherAPIsFollowTheSpecs(t *testing.T) {
	for name, file := range map[string]string{"call_forwarding": "call-forwarding-signal-0.4.0.yaml", "number_recycling": "number-recycling-0.2.0.yaml"} {
		spec := loadSpec(t, "camara/"+file)
		for _, grant := range []string{"client_credentials", "ciba"} {
			for _, e := range converse(t, camara("v0", grant, name), refused, revoked) {
				path := spec.Paths.Value(strings.TrimPrefix(e.request.URL.Path, strings.TrimPrefix(spec.Servers[0].URL, "{apiRoot}")))
				if path == nil {
					t.Fatalf("the spec has no path %s", e.request.URL.Path)
				}
				conform(t, path.Post.RequestBody.Value.Content["application/json"].Schema.Value, parse(t, e.asked))
				conform(t, responseSchema(t, path.Post, e.status), parse(t, e.answered))
				if e.status == 422 {
					t.Errorf("%s under %s was refused: %s", name, grant, e.answered)
				}
			}
		}
	}
}

// resemble wants each field of value to be in the example, with the same type.
func resemble(t *testing.T, path string, value, example any) {
	t.Helper()
	if value != nil && example != nil && reflect.TypeOf(value) != reflect.TypeOf(example) {
		t.Errorf("%s is %T, but %T in the example", path, value, example)
		return
	}
	object, _ := value.(map[string]any)
	model, _ := example.(map[string]any)
	for name, member := range object {
		if _, ok := model[name]; !ok {
			t.Errorf("the example has no %s.%s", path, name)
		}
		resemble(t, path+"."+name, member, model[name])
	}
}

func TestIdentityInsightsFollowsTheExamples(t *testing.T) {
	example := func(name string) any { return parse(t, vendorFile(t, "vonage/identity-insights-examples/"+name)) }
	answer, problem := example("ShouldDeserialize200-response.json"), example("insight_error.json")
	for _, e := range converse(t, fullIdentity, refused, failed, revoked, throttled) {
		if e.status == 200 {
			resemble(t, "", parse(t, e.answered), answer)
		} else {
			resemble(t, "", parse(t, e.answered), problem)
		}
	}

	want := example("ShouldSerialize-request.json").(map[string]any)
	_, url, exchanges := record(t)
	adapter := identity.With("packages: [sim_swap, current_carrier, original_carrier]").At(t, url)
	carriertest.Lookup(t, adapter, carrier.Query{Phone: "+" + want["phone_number"].(string), SwapWindow: 250 * time.Hour})
	if got := parse(t, (<-exchanges).asked); !reflect.DeepEqual(got, want) {
		t.Errorf("asked %v, want %v", got, want)
	}
}

func TestHLRFollowsTheExample(t *testing.T) {
	example := parse(t, vendorFile(t, "hlr/hlr-lookups-response.json"))
	for _, e := range converse(t, hlr, failed) {
		resemble(t, "", parse(t, e.answered), example)
	}
}
