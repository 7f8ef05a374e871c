package twilio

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
	usual = carriertest.Vendor[*Adapter]{New: New, Types: []config.ProviderType{Type}, Sim: sim.Twilio, Settings: "type: twilio_lookup, credentials: {key: sim-key, secret: SECRET}"}
	full  = usual.With("packages: [sim_swap, line_type_intelligence, call_forwarding, line_status, sms_pumping_risk, reassigned_number]")
)

func TestSuite(t *testing.T) {
	t.Run("default packages", usual.Run)
	t.Run("all packages", full.Run)
}

func BenchmarkLookup(b *testing.B) { usual.Benchmark(b) }

// valid is a response whose sim_swap is null unless the packages have one.
func valid(packages string) string {
	if !strings.Contains(packages, `"sim_swap"`) {
		packages += `, "sim_swap": null`
	}
	return `{"valid": true, ` + packages + `}`
}

func swap(date, period, swapped, code string) string {
	return fmt.Sprintf(`"sim_swap": {"last_sim_swap": {"last_sim_swap_date": %s, "swapped_period": %q, "swapped_in_period": %s}, "error_code": %s}`,
		date, period, swapped, code)
}

const mobile = `"line_type_intelligence": {"type": "mobile", "mobile_country_code": "234", "mobile_network_code": "02"}`

func TestCodes(t *testing.T) {
	for _, c := range []struct {
		codes       []int
		class, part string
	}{
		{[]int{60600, 60610, 60607, 60612, 60620}, "no_data", ""},
		{[]int{60608, 60613}, "unavailable", " failed=sim_swap"},
		{[]int{60624, 20429}, "throttled", " throttled=sim_swap"},
		{[]int{60616, 60626}, "throttled narrow", " throttled=sim_swap"},
		{[]int{60699, 20003}, "account", " refused=sim_swap"},
		{[]int{60601, 60606, 60609, 60611, 60614, 60619}, "account narrow", " refused=sim_swap"},
		{[]int{60617, 60618, 60622}, "bad_request", " rejected=sim_swap"},
	} {
		whole := c.class
		if whole == "account narrow" {
			whole += " refused=sim_swap,invalid_number,voip"
		}
		for _, code := range c.codes {
			failed := fmt.Sprintf(`"sim_swap": {"error_code": %d}`, code)
			usual.Rows(t, []carriertest.Row{
				{Name: fmt.Sprint(code, " alone"), Body: valid(failed), Want: c.class + c.part},
				{Name: fmt.Sprint(code, " beside a good package"), Body: valid(failed + "," + mobile),
					Want: "answer clean=invalid_number,voip" + c.part + " carrier=23402 line=mobile"},
				{Name: fmt.Sprint(code, " as an HTTP error"), Status: 400, Body: fmt.Sprintf(`{"code": %d}`, code), Want: whole},
			})
		}
	}
}

var rows = []carriertest.Row{
	{Name: "401", Status: 401, Want: "account"},
	{Name: "429", Status: 429, Want: "throttled"},
	{Name: "404", Status: 404, Body: `{"code": 20404}`, Want: "unavailable"},
	{Name: "a proxy's 404", Status: 404, Body: `<html>Not Found</html>`, Want: "unavailable"},
	{Name: "500", Status: 500, Body: `{"code": 20500}`, Want: "unavailable"},
	{Name: "invalid", Body: `{"valid": false, "sim_swap": null}`, Want: "answer bad=invalid_number"},
	{Name: "valid alone says nothing", Body: valid(`"sim_swap": null, "line_type_intelligence": null`), Want: "no_data"},
	{Name: "unknown code", Body: valid(`"sim_swap": {"error_code": 447400123456}`), Want: "unavailable failed=sim_swap"},
	{Name: "an outage outranks no data", Body: valid(`"sim_swap": {"error_code": 60600}, "line_status": {"error_code": 60608}`),
		Want: "unavailable failed=unreachable"},
	{Name: "unknown fields", Body: valid(`"novel": [{}], ` + swap("null", "PT24H", "false", "null")), Want: "answer clean=sim_swap,invalid_number"},

	{Name: "dated swap", Body: valid(swap(`"HOUR_AGO"`, "PT24H", "true", "null")), Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "undated swap", Body: valid(swap("null", "PT15282H33M44S", "true", "null")), Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "swap before the window", Body: valid(swap(`"WEEK_AGO"`, "P30D", "true", "null")), Want: "answer clean=sim_swap,invalid_number"},
	{Name: "date contradicts the flag", Body: valid(swap(`"WEEK_AGO"`, "PT48H", "true", "null")), Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "date beyond the period", Body: valid(swap(`"WEEK_AGO"`, "PT24H", "false", "null")), Window: 200 * time.Hour,
		Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "period shorter than the window", Body: valid(swap("null", "PT24H", "false", "null")), Window: 168 * time.Hour, Want: "no_data period-too-short"},
	{Name: "unreadable period", Body: valid(swap("null", "a day", "false", "null")), Want: "no_data period-too-short"},
	{Name: "null flag", Body: valid(swap("null", "PT24H", "null", "null")), Want: "no_data"},
	{Name: "null last swap", Body: valid(`"sim_swap": {"last_sim_swap": null, "error_code": null}`), Want: "no_data"},
	{Name: "missing package", Body: `{"valid": true, ` + mobile + `}`,
		Want: "answer clean=invalid_number,voip failed=sim_swap carrier=23402 line=mobile"},
	{Name: "missing for an invalid number", Body: `{"valid": false}`, Want: "answer bad=invalid_number"},
	{Name: "renamed fields", Body: valid(`"sim_swap": {"last_sim_swap": {"swapped": true}}`), Want: "unavailable failed=sim_swap"},
	{Name: "unreadable flag", Body: valid(swap("null", "PT24H", `"yes"`, "null")), Want: "unavailable failed=sim_swap"},
	{Name: "offset without a colon", Body: valid(swap(`"HOUR_AGO+0000"`, "PT24H", "null", "null")), Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "unreadable date", Body: valid(swap(`"today"`, "PT24H", "false", "null")), Want: "unavailable failed=sim_swap"},
	{Name: "unreadable date beside no data", Body: valid(swap(`"today"`, "PT24H", "null", "60620")), Want: "unavailable failed=sim_swap"},
	{Name: "unreadable date of a swap", Body: valid(swap(`"today"`, "PT24H", "true", "null")), Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "60621 without its data", Body: valid(`"sim_swap": {"last_sim_swap": null, "error_code": 60621}`), Want: "unavailable failed=sim_swap"},
	{Name: "60621 has good data", Body: valid(swap("null", "PT24H", "false", "60621")), Want: "answer clean=sim_swap,invalid_number"},
	{Name: "60606 beside false", Body: valid(swap("null", "PT24H", "false", "60606")), Want: "account narrow refused=sim_swap"},
	{Name: "60613 clears nothing", Body: valid(swap(`"WEEK_AGO"`, "PT24H", "false", "60613")), Want: "unavailable failed=sim_swap"},
	{Name: "60613 keeps a swap", Body: valid(swap(`"HOUR_AGO"`, "PT24H", "true", "60613")), Want: "answer bad=sim_swap clean=invalid_number"},
	{Name: "a misshapen package hides no swap", Body: valid(`"line_status": 7, ` + swap("null", "PT24H", "true", "null")),
		Want: "answer bad=sim_swap failed=invalid_number,reassigned,call_forwarding,voip,sms_pumping,unreachable"},

	{Name: "VoIP", Body: valid(`"line_type_intelligence": {"type": "fixedVoip"}`), Want: "answer bad=voip clean=invalid_number line=voip"},
	{Name: "toll free", Body: valid(`"line_type_intelligence": {"type": "tollFree"}`), Want: "answer clean=invalid_number,voip line=toll_free"},
	{Name: "type unknown", Body: valid(`"line_type_intelligence": {"type": "unknown"}`), Want: "no_data"},
	{Name: "new type", Body: valid(`"line_type_intelligence": {"type": "satellite"}`), Want: "no_data"},
	{Name: "older forwarding field", Body: valid(`"call_forwarding": {"call_forwarding_status": "true"}`), Want: "answer bad=call_forwarding clean=invalid_number"},
	{Name: "forwarding not stated", Body: valid(`"call_forwarding": {"call_forwarding_enabled": null}`), Want: "no_data"},
	{Name: "capitalised status", Body: valid(`"line_status": {"status": "Unreachable"}`), Want: "answer bad=unreachable clean=invalid_number"},
	{Name: "inactive", Body: valid(`"line_status": {"status": "inactive"}`), Want: "answer bad=invalid_number,unreachable"},
	{Name: "active is not reachable", Body: valid(`"line_status": {"status": "active"}`), Want: "no_data"},
	{Name: "pumping 74", Body: valid(`"sms_pumping_risk": {"sms_pumping_risk_score": 74}`), Want: "answer clean=invalid_number,sms_pumping"},
	{Name: "pumping 75", Body: valid(`"sms_pumping_risk": {"sms_pumping_risk_score": 75}`), Want: "answer bad=sms_pumping clean=invalid_number"},
	{Name: "blocked", Body: valid(`"sms_pumping_risk": {"sms_pumping_risk_score": 1, "number_blocked": true}`), Want: "answer bad=sms_pumping clean=invalid_number"},
	{Name: "risky carrier", Body: valid(`"sms_pumping_risk": {"sms_pumping_risk_score": 1, "carrier_risk_category": "high"}`), Want: "answer clean=invalid_number,sms_pumping"},
	{Name: "no score", Body: valid(`"sms_pumping_risk": {"number_blocked": false}`), Want: "no_data"},
	{Name: "reassignment unknown", Body: valid(`"reassigned_number": {"is_number_reassigned": "no_data_available"}`), Want: "no_data"},
	{Name: "code as a string", Body: valid(`"reassigned_number": {"error_code": "60606"}`), Want: "account narrow refused=reassigned"},
}

func TestResponses(t *testing.T) { full.Rows(t, rows) }

func TestNotFoundForAnInvalidNumberIsNoOutage(t *testing.T) {
	adapter := usual.At(t, carriertest.Stub(t, carriertest.Reply(404, `{"code": 20404}`)))
	carriertest.Expect(t, adapter, carrier.Query{Phone: "+11234567890"}, "bad_request")
}

func FuzzResponse(f *testing.F) { full.Fuzz(f, rows, (*Adapter).read) }

func TestAsksOnlyForWhatIsWanted(t *testing.T) {
	asked := make(chan string, 1)
	url := carriertest.Stub(t, func(_ http.ResponseWriter, r *http.Request) { asked <- r.URL.RequestURI() })
	adapter := usual.With("packages: [sim_swap, reassigned_number]").At(t, url)
	for want, q := range map[string]carrier.Query{
		"/v2/PhoneNumbers/+447400123456?Fields=sim_swap":                                             {Phone: carriertest.Phone},
		"/v2/PhoneNumbers/+447400123456?Fields=sim_swap,reassigned_number&LastVerifiedDate=20250304": carriertest.Query,
	} {
		adapter.Lookup(t.Context(), q)
		if got := <-asked; got != want {
			t.Errorf("asked for %s, want %s", got, want)
		}
	}
}

func TestPeriod(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"PT24H": day, "P7D": 7 * day, "P2W": 14 * day, "P1M": 28 * day, "PT1M": time.Minute, "P1DT1.5S": day + time.Second,
		"PT15282H33M44S": 15282*time.Hour + 33*time.Minute + 44*time.Second,
		"":               0, "P": 0, "24H": 0, "PT-1H": 0, "P999999Y": 0, "PT99999999999999999999H": 0,
	} {
		if got := period(text); got != want {
			t.Errorf("period(%q) = %s, want %s", text, got, want)
		}
	}
}
