package vendors_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/sim"
)

type vendor = carriertest.Vendor[carrier.Adapter]

const keyAndSecret = "credentials: {key: sim-key, secret: SECRET}"

var (
	twilio = vendor{New: vendors.New, Types: vendors.Types(), Sim: sim.Twilio, Settings: "type: twilio_lookup, " + keyAndSecret +
		", packages: [sim_swap, line_type_intelligence, call_forwarding, line_status, sms_pumping_risk, reassigned_number]"}
	legacy   = vendor{New: vendors.New, Types: vendors.Types(), Sim: sim.Legacy, Settings: "type: vonage_number_insight, " + keyAndSecret}
	hlr      = vendor{New: vendors.New, Types: vendors.Types(), Sim: sim.HLR, Settings: "type: hlr_lookups, " + keyAndSecret}
	identity = vendor{New: vendors.New, Types: vendors.Types(), Sim: sim.Vonage,
		Settings: "type: vonage_identity_insights, credentials: {application_id: sim-application, private_key: PEM}"}
	fullIdentity = identity.With("packages: [sim_swap, current_carrier, original_carrier, roaming, reachability]")
)

var camaraSpecs = map[string]string{
	"v0": "camara/sim-swap-0.4.0.yaml", "v1": "camara/sim-swap-1.0.0.yaml", "v2": "camara/sim-swap-2.1.0.yaml",
}

func camara(version, grant, operation string) vendor {
	if grant == "ciba" {
		grant += `, authorize_url: "URL` + sim.AuthorizePath + `"`
	}
	return vendor{New: vendors.New, Types: vendors.Types(), Sim: sim.CAMARA, Settings: "type: camara_sim_swap, api_version: " + version + ", packages: [" + operation +
		`], credentials: {token_url: "URL/oauth2/token", client_id: sim-client, private_key: PEM, grant: ` + grant + "}"}
}

// vendorFile reads one of the vendors' files, which are not ours to distribute.
func vendorFile(t *testing.T, name string) []byte {
	t.Helper()
	dir := os.Getenv("FUSELINE_SPECS")
	if dir == "" {
		t.Skip("FUSELINE_SPECS does not name a folder of the vendors' specs; see CONTRIBUTING.md")
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff"))
}

func loadSpec(t *testing.T, name string) *openapi3.T {
	t.Helper()
	spec, err := openapi3.NewLoader().LoadFromData(vendorFile(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func parse(t *testing.T, data []byte) (value any) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v in %s", err, data)
	}
	return value
}

// exchange is one lookup as it crossed the wire.
type exchange struct {
	request  *http.Request
	asked    []byte
	status   int
	answered []byte
}

// record puts a simulator behind a server that reports each lookup.
func record(t *testing.T) (s *sim.Sim, url string, exchanges chan exchange) {
	s, exchanges = sim.New(sim.Options{}), make(chan exchange, 1000)
	return s, carriertest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(asked))
		recorder := httptest.NewRecorder()
		s.ServeHTTP(recorder, r)
		if r.URL.Path != sim.TokenPath && r.URL.Path != sim.AuthorizePath {
			exchanges <- exchange{r, asked, recorder.Code, recorder.Body.Bytes()}
		}
		maps.Copy(w.Header(), recorder.Header())
		carriertest.Reply(recorder.Code, recorder.Body.String())(w, r)
	})), exchanges
}

// converse has the adapter ask the simulator about every documented number,
// and then meet each of the behaviours.
func converse(t *testing.T, v vendor, behaviours ...sim.Behaviour) (all []exchange) {
	t.Helper()
	s, url, exchanges := record(t)
	adapter, q := v.At(t, url), carriertest.Query
	for _, ending := range []string{
		"123456", sim.EndSwapped, sim.EndSwappedOld, sim.EndSwappedNoDate, sim.EndInvalid, sim.EndReassigned, sim.EndForwarding,
		sim.EndVoIP, sim.EndPumping, sim.EndUnreachable, sim.EndRoaming, sim.EndPorted, sim.EndNoData, sim.EndLandline,
	} {
		q.Phone = "+447400" + ending
		carriertest.Lookup(t, adapter, q)
	}
	for _, b := range behaviours {
		s.Set(v.Sim, sim.All, b)
		carriertest.Lookup(t, adapter, carriertest.Query)
	}
	for len(exchanges) > 0 {
		all = append(all, <-exchanges)
	}
	if len(all) < 14 {
		t.Fatalf("only %d lookups were made", len(all))
	}
	return all
}
