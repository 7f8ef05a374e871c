package sim_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

func TestDocumentedNumbersWithThePrintedConfig(t *testing.T) {
	_, url := carriertest.Simulate(t, sim.Options{})
	c, err := config.Parse([]byte(sim.ProvidersYAML(url)+"tenants: {acme: {keys: [{secret: a-key-for-the-simulator-tests-0123456789}]}}"), t.TempDir(), vendors.Types())
	if err != nil {
		t.Fatal(err)
	}
	adapters := map[string]carrier.Adapter{}
	for name, p := range c.Providers {
		if adapters[name], err = vendors.New(p, &p.Site); err != nil {
			t.Fatal(err)
		}
	}
	// What twilio, vonage and hlr find.
	for ending, want := range map[string]string{
		"123456":             "//",
		sim.EndSwapped:       "sim_swap/sim_swap/",
		sim.EndSwappedTwilio: "sim_swap//",
		sim.EndSwappedVonage: "/sim_swap/",
		sim.EndSwappedOld:    "//",
		sim.EndSwappedNoDate: "sim_swap/sim_swap/",
		sim.EndInvalid:       "invalid_number/invalid_number/invalid_number",
		sim.EndReassigned:    "reassigned//",
		sim.EndForwarding:    "call_forwarding//",
		sim.EndVoIP:          "voip/voip/",
		sim.EndPumping:       "sms_pumping//",
		sim.EndUnreachable:   "//unreachable",
		sim.EndRoaming:       "//roaming",
		sim.EndPorted:        "/ported/ported",
		sim.EndNoData:        "no_data/no_data/no_data",
		sim.EndLandline:      "//",
		sim.EndRiskyCarrier:  "//",
	} {
		for _, prefix := range []string{"+447400", "+14152", "+4915112"} {
			q := carriertest.Query
			q.Phone = prefix + ending
			var found []string
			for _, name := range []string{sim.Twilio, sim.Vonage, sim.HLR} {
				if r := carriertest.Lookup(t, adapters[name], q); r.Class == carrier.Answered {
					found = append(found, carriertest.Facts(q, r).Bad.String())
				} else {
					found = append(found, string(r.Class))
				}
			}
			if got := strings.Join(found, "/"); got != want {
				t.Errorf("%s gave %s, want %s", q.Phone, got, want)
			}
		}
	}
}

func TestCredentialsOfOnesOwn(t *testing.T) {
	key, err := config.Secret(carriertest.RSAKey()).Signer()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		options sim.Options
		want    carrier.Class
	}{
		{sim.Options{}, carrier.Account},
		{sim.Options{Accounts: []sim.Account{{ID: "theirs", Secret: "sesame", PublicKey: key.Public()}}}, carrier.Account},
		{sim.Options{Accounts: []sim.Account{{ID: "mine", Secret: "sesame", PublicKey: key.Public()}}}, carrier.Answered},
		{sim.Options{AnyCredentials: true}, carrier.Answered},
	} {
		_, url := carriertest.Simulate(t, c.options)
		for _, settings := range []string{
			"type: twilio_lookup, credentials: {key: mine, secret: SECRET}",
			"type: vonage_number_insight, credentials: {key: mine, secret: SECRET}",
			"type: hlr_lookups, credentials: {key: mine, secret: SECRET}",
			"type: vonage_identity_insights, credentials: {application_id: mine, private_key: PEM}",
			`type: camara_sim_swap, credentials: {token_url: "URL/oauth2/token", client_id: mine, secret: SECRET}`,
			`type: camara_sim_swap, credentials: {token_url: "URL/oauth2/token", client_id: mine, private_key: PEM, grant: jwt_bearer}`,
		} {
			adapter := carriertest.Vendor[carrier.Adapter]{New: vendors.New, Types: vendors.Types(), Settings: settings}.As(t, url, "sesame", carriertest.RSAKey())
			if r := carriertest.Lookup(t, adapter, carriertest.Query); r.Class != c.want {
				t.Errorf("%s gave %+v, want %s", settings, r, c.want)
			}
		}
	}
}

func TestCallsWithoutCredentialsAreRefused(t *testing.T) {
	s := sim.New(sim.Options{AnyCredentials: true})
	for _, route := range []string{"GET /v2/PhoneNumbers/" + british, "POST /identity-insights/v1/requests", "POST /api/v2/hlr-lookup", "POST /sim-swap/v2/check"} {
		method, path, _ := strings.Cut(route, " ")
		if got := send(s, method, path, "{}").Code; got != http.StatusUnauthorized {
			t.Errorf("%s gave %d", route, got)
		}
	}
}

func TestExpiredJWTIsRefused(t *testing.T) {
	s := sim.New(sim.Options{})
	signer, err := carrier.NewSigner(config.Secret(sim.PrivateKey()), "")
	if err != nil {
		t.Fatal(err)
	}
	for age, want := range map[time.Duration]int{0: http.StatusOK, time.Hour: http.StatusUnauthorized} {
		token, err := signer.Sign(carrier.Claims{ApplicationID: sim.ApplicationID}, time.Now().Add(-age), 15*time.Minute)
		if err != nil {
			t.Fatal(err)
		}
		r := httptest.NewRequest(http.MethodPost, "/identity-insights/v1/requests", strings.NewReader(`{"phone_number": "447400123456", "insights": {"format": {}}}`))
		r.Header.Set("Authorization", "Bearer "+token)
		w := httptest.NewRecorder()
		if s.ServeHTTP(w, r); w.Code != want {
			t.Errorf("a JWT %s old gave %d", age, w.Code)
		}
	}
}

// Configs written for one simulator must work with the next.
func TestPrivateKeyNeverChanges(t *testing.T) {
	if got := fmt.Sprintf("%x", sha256.Sum256([]byte(sim.PrivateKey()))); got != "672d4faceca40178dc337306af200620956afbf93de50d66d0171f8cd4735438" {
		t.Errorf("the key's hash is %s", got)
	}
}
