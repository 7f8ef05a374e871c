package vonage

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

var (
	identity = carriertest.Vendor[*Identity]{
		New: NewIdentity, Types: []config.ProviderType{IdentityType}, Sim: sim.Vonage,
		Settings: "type: vonage_identity_insights, credentials: {application_id: sim-application, private_key: PEM}",
	}
	fullIdentity = identity.With("packages: [sim_swap, current_carrier, original_carrier, roaming, reachability]")
)

func TestIdentitySuite(t *testing.T) {
	t.Run("default packages", identity.Run)
	t.Run("all packages", fullIdentity.Run)
}

func BenchmarkIdentityLookup(b *testing.B) { identity.Benchmark(b) }

const (
	ok       = `"status": {"code": "OK"}`
	current  = `"current_carrier": {"network_type": "MOBILE", "network_code": "23420", ` + ok + `}`
	original = `"original_carrier": {"network_type": "MOBILE", "network_code": "23420", ` + ok + `}`
	// notMobile is what Vonage says of the current carrier of any other kind of line.
	notMobile = `"current_carrier": {"status": {"code": "UNSUPPORTED_NETWORK_TYPE"}}`
)

// insights is a response with no coverage for swaps, unless the others say more.
func insights(others string) string {
	if !strings.Contains(others, `"sim_swap"`) {
		others += `, "sim_swap": {"status": {"code": "NO_COVERAGE"}}`
	}
	return `{"insights": {"format": {"is_format_valid": true, ` + ok + `}, ` + others + `}}`
}

func TestInsightCodes(t *testing.T) {
	for code, want := range map[string]struct{ class, part string }{
		"NO_COVERAGE":              {"no_data", ""},
		"NOT_FOUND":                {"no_data", ""},
		"SUPPLIER_ERROR":           {"unavailable", " failed=sim_swap"},
		"INTERNAL_ERROR":           {"unavailable", " failed=sim_swap"},
		"NEW_447400123456":         {"unavailable", " failed=sim_swap"},
		"UNAUTHORIZED":             {"account narrow", " refused=sim_swap"},
		"INVALID_PURPOSE":          {"account narrow", " refused=sim_swap"},
		"INVALID_NUMBER_FORMAT":    {"bad_request", " rejected=sim_swap"},
		"UNSUPPORTED_NETWORK_TYPE": {"no_data", ""},
	} {
		failed := fmt.Sprintf(`"sim_swap": {"is_swapped": false, "status": {"code": %q}}`, code)
		identity.With("packages: [sim_swap, original_carrier]").Rows(t, []carriertest.Row{
			{Name: code, Body: insights(failed), Want: want.class + want.part},
			{Name: code + " beside a good insight", Body: insights(failed + "," + original),
				Want: "answer clean=invalid_number,voip" + want.part + " line=mobile"},
		})
	}
}

var identityRows = []carriertest.Row{
	{Name: "400", Status: 400, Want: "unavailable"},
	{Name: "405", Status: 405, Want: "unavailable"},
	{Name: "415", Status: 415, Want: "unavailable"},
	{Name: "422", Status: 422, Want: "unavailable"},
	{Name: "401", Status: 401, Want: "account"},
	{Name: "429", Status: 429, Want: "throttled"},
	{Name: "500", Status: 500, Want: "unavailable"},
	{Name: "503", Status: 503, Want: "unavailable"},
	{Name: "wrong host", Status: 404, Want: "unavailable"},
	{Name: "format alone says nothing", Body: insights(`"novel": {}`), Want: "no_data"},
	{Name: "bad format", Body: `{"insights": {"format": {"is_format_valid": false, ` + ok + `}}}`, Want: "answer bad=invalid_number"},
	{Name: "OK without data", Body: insights(`"sim_swap": {` + ok + `}`), Want: "unavailable failed=sim_swap"},
	{Name: "missing swap", Body: `{"insights": {` + current + "," + original + `}}`, Want: "answer clean=voip,ported failed=sim_swap carrier=23420 line=mobile"},
	{Name: "null swap", Body: insights(`"sim_swap": null`), Want: "unavailable failed=sim_swap"},
	{Name: "partial success", Body: insights(`"sim_swap": {"is_swapped": false, "status": {"code": "PARTIAL_SUCCESS"}}`),
		Want: "answer clean=sim_swap,invalid_number"},
	{Name: "offset without a colon", Body: insights(`"sim_swap": {"latest_sim_swap_at": "HOUR_AGO+0000", ` + ok + `}`),
		Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "unreadable date", Body: insights(`"sim_swap": {"is_swapped": false, "latest_sim_swap_at": "today", ` + ok + `}`),
		Want: "unavailable failed=sim_swap"},
	{Name: "unreadable date of a swap", Body: insights(`"sim_swap": {"is_swapped": true, "latest_sim_swap_at": "today", ` + ok + `}`),
		Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "data without a status", Body: insights(`"sim_swap": {"is_swapped": false}`), Want: "unavailable failed=sim_swap"},
	{Name: "undated swap", Body: insights(`"sim_swap": {"is_swapped": true, ` + ok + `}`), Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "no swap up to the cap", Body: insights(`"sim_swap": {"is_swapped": false, ` + ok + `}`), Window: 2400 * time.Hour,
		Want: "answer clean=sim_swap,invalid_number"},
	{Name: "no swap beyond the cap", Body: insights(`"sim_swap": {"is_swapped": false, ` + ok + `}`), Window: 2401 * time.Hour, Want: "no_data period-too-short"},
	{Name: "a date settles any window", Body: insights(`"sim_swap": {"is_swapped": false, "latest_sim_swap_at": "2001-01-01T00:00:00Z", ` + ok + `}`),
		Window: 9000 * time.Hour, Want: "answer clean=sim_swap,invalid_number"},
	{Name: "ported", Body: insights(current + `, "original_carrier": {"network_type": "MOBILE", "network_code": "23415", ` + ok + `}`),
		Want: "answer bad=ported clean=invalid_number,voip carrier=23420 line=mobile"},
	{Name: "original carrier failed", Body: insights(current + `, "original_carrier": {"status": {"code": "SUPPLIER_ERROR"}}`),
		Want: "unavailable failed=voip,ported carrier=23420 line=mobile"},
	{Name: "current carrier failed", Body: insights(`"current_carrier": {"status": {"code": "SUPPLIER_ERROR"}}, ` + original),
		Want: "answer clean=invalid_number,voip failed=ported line=mobile"},
	{Name: "virtual", Body: insights(notMobile + `, "original_carrier": {"network_type": "VIRTUAL", ` + ok + `}`),
		Want: "answer bad=voip clean=invalid_number line=voip"},
	{Name: "landline", Body: insights(notMobile + `, "original_carrier": {"network_type": "LANDLINE", ` + ok + `}`),
		Want: "answer clean=invalid_number,voip line=landline"},
	{Name: "new network type", Body: insights(`"original_carrier": {"network_type": "ORBITAL", ` + ok + `}`), Want: "no_data"},
}

func TestIdentityResponses(t *testing.T) { fullIdentity.Rows(t, identityRows) }

func TestTheCurrentCarrierAloneSettlesNoFact(t *testing.T) {
	const noSwap = `"sim_swap": {"is_swapped": false, ` + ok + `}, `
	identity.Rows(t, []carriertest.Row{
		{Name: "mobile", Body: insights(noSwap + current), Want: "answer clean=sim_swap,invalid_number carrier=23420 line=mobile"},
		{Name: "refused", Body: insights(`"current_carrier": {"status": {"code": "UNAUTHORIZED"}}`), Want: "no_data"},
	})
}

func TestTheVirtualOperator(t *testing.T) {
	_, url := carriertest.Simulate(t, sim.Options{})
	adapter := identity.With("packages: [sim_swap]").At(t, url)
	for q, want := range map[carrier.Query]string{
		{Phone: "+990123400", SwapWindow: 499 * time.Hour}: "answer clean=sim_swap",
		{Phone: "+990123400", SwapWindow: 501 * time.Hour}: "answer bad=sim_swap",
		{Phone: "+990123499", SwapWindow: time.Hour}:       "no_data",
		{Phone: "+990123401", SwapWindow: time.Hour}:       "bad_request rejected=sim_swap",
	} {
		carriertest.Expect(t, adapter, q, want)
	}
}

func FuzzIdentityResponse(f *testing.F) { fullIdentity.Fuzz(f, identityRows, (*Identity).read) }

func TestJWTIsReusedAndRenewedInTime(t *testing.T) {
	adapter := identity.At(t, carriertest.Stub(t, http.NotFound))
	start := time.Now()
	tokenAt := func(after time.Duration) string {
		header, err := adapter.authorize(start.Add(after))
		if err != nil {
			t.Fatal(err)
		}
		return header.Get("Authorization")
	}
	first := tokenAt(0)
	if tokenAt(time.Minute) != first {
		t.Error("a fresh JWT was signed again")
	}
	if tokenAt(tokenLife/2) == first {
		t.Error("a JWT was still in use at half its life")
	}
}
