package vendors_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/fuseline/fuseline/internal/carrier/carriertest"
)

// These tests feed the adapters the vendors' own example responses.

func encode(t *testing.T, value any) string {
	t.Helper()
	data, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTwilioExamples(t *testing.T) {
	const (
		swapped = "answer bad=sim_swap clean=invalid_number carrier=27602"
		pumping = "answer clean=invalid_number,sms_pumping"
	)
	wanted := map[string]string{
		"fetch": "no_data", "fetchCallerName": "no_data", "fetchIdentityMatch": "no_data", "fetchPhoneNumberQualityScore": "no_data", "fetchPreFill": "no_data",

		"fetchInvalid":                                "answer bad=invalid_number",
		"fetchSimSwap":                                swapped,
		"fetchSimSwapWithoutLastSimSwapDate":          swapped,
		"fetchSimSwapWithFalseSwapped":                "answer clean=sim_swap,invalid_number carrier=27602",
		"fetchCallForwarding":                         "answer bad=call_forwarding clean=invalid_number",
		"fetchSimSwapAndCallForwarding":               "answer bad=sim_swap,call_forwarding clean=invalid_number carrier=27602",
		"fetchLineStatusActive":                       "no_data",
		"fetchLineStatusInactive":                     "answer bad=invalid_number,unreachable",
		"fetchLineTypeIntelligence":                   "answer bad=voip clean=invalid_number carrier=24038 line=voip",
		"fetchSmsPumpingRisk":                         pumping,
		"fetchSmsPumpingRiskWithPartnerSubId":         pumping,
		"fetchReassignedNumberWithNumberReassigned":   "answer bad=reassigned clean=invalid_number",
		"fetchReassignedNumberWithNumberNoReassigned": "answer clean=invalid_number,reassigned",
		"fetchReassignedNumberWithNoDataAvailable":    "no_data",
	}
	operation := loadSpec(t, "twilio/twilio_lookups_v2.json").Paths.Value("/v2/PhoneNumbers/{PhoneNumber}").Get
	examples := operation.Responses.Value("200").Value.Content["application/json"].Examples
	if len(examples) != len(wanted) {
		t.Errorf("the spec has the examples %v", slices.Sorted(maps.Keys(examples)))
	}
	for name, example := range examples {
		twilio.Rows(t, []carriertest.Row{{Name: name, Body: encode(t, example.Value.Value), Want: wanted[name]}})
	}
}

func TestExampleFiles(t *testing.T) {
	const (
		ni = "vonage/number-insight-examples/"
		ii = "vonage/identity-insights-examples/"
	)
	for _, c := range []struct {
		vendor     vendor
		file, want string
	}{
		{legacy, ni + "Advanced-response.json", "answer bad=roaming clean=invalid_number,voip,unreachable,ported carrier=12345 line=mobile"},
		{legacy, ni + "Advanced_FailedRequest-response.json", "account"},
		{legacy, ni + "Advanced_NullableValues-response.json", "answer clean=invalid_number,voip carrier=12345 line=mobile"},
		{legacy, ni + "Advanced_WithoutRoamingStatus-response.json", "answer clean=invalid_number,voip,unreachable,roaming,ported carrier=12345 line=mobile"},
		{legacy, ni + "Standard_NullCarrier-response.json", "answer clean=ported"},
		{legacy, ni + "advanced_sync_insight.json", "answer clean=invalid_number,voip,ported carrier=310090 line=mobile"},
		{legacy, ni + "advanced_async_insight.json", "no_data"},
		{legacy, ni + "advanced_async_insight_error.json", "account"},
		{legacy, ni + "advanced_async_insight_partial_error.json", "no_data"},
		{legacy, ni + "basic_insight_error.json", "bad_request"},
		{identity, ii + "format.json", "answer bad=sim_swap clean=invalid_number"},
		{fullIdentity, ii + "ShouldDeserialize200-response.json", "answer bad=sim_swap,roaming clean=invalid_number,voip,unreachable,ported carrier=21403 line=mobile"},
		{hlr, "hlr/hlr-lookups-response.json", "answer bad=ported clean=invalid_number,unreachable,roaming carrier=310260"},
	} {
		c.vendor.Rows(t, []carriertest.Row{{Name: c.file, Body: string(vendorFile(t, c.file)), Want: c.want}})
	}
}

func examplesOf(response *openapi3.ResponseRef) (values []any) {
	content := response.Value.Content["application/json"]
	for _, example := range content.Examples {
		values = append(values, example.Value.Value)
	}
	if content.Example != nil {
		values = append(values, content.Example)
	}
	return values
}

func TestCAMARAErrorExamples(t *testing.T) {
	wanted := map[string]string{
		"INVALID_ARGUMENT": "unavailable", "OUT_OF_RANGE": "bad_request window-too-long", "MISSING_IDENTIFIER": "unavailable",
		"UNNECESSARY_IDENTIFIER": "unavailable", "UNIDENTIFIABLE_PHONE_NUMBER": "unavailable",
		"UNAUTHENTICATED": "account", "QUOTA_EXCEEDED": "account",
		"PERMISSION_DENIED": "account narrow refused=sim_swap", "INVALID_TOKEN_CONTEXT": "account narrow refused=sim_swap",
		"NOT_FOUND": "no_data", "SIM_SWAP.UNKNOWN_PHONE_NUMBER": "no_data",
		"SERVICE_NOT_APPLICABLE": "no_data", "NOT_SUPPORTED": "no_data",
		"CONFLICT": "throttled narrow", "TOO_MANY_REQUESTS": "throttled",
		"INTERNAL": "unavailable", "UNAVAILABLE": "unavailable", "TIMEOUT": "unavailable",
	}
	unseen := maps.Clone(wanted)
	for version, file := range camaraSpecs {
		for text, response := range loadSpec(t, file).Paths.Value("/check").Post.Responses.Map() {
			status, _ := strconv.Atoi(text)
			for _, example := range examplesOf(response) {
				if code, ok := example.(map[string]any)["code"].(string); ok {
					delete(unseen, code)
					camara(version, "client_credentials", "check").Rows(t, []carriertest.Row{
						{Name: version + " " + code, Status: status, Body: encode(t, example), Want: wanted[code]},
					})
				}
			}
		}
	}
	if len(unseen) > 0 {
		t.Errorf("the specs have no example of %v", unseen)
	}
}

func TestCAMARADateExamples(t *testing.T) {
	examples := loadSpec(t, camaraSpecs["v2"]).Components.Examples
	for name, want := range map[string]string{
		"RETRIEVE_DATE":             "answer clean=sim_swap",
		"RETRIEVE_MONITORED_PERIOD": "answer clean=sim_swap",
		"RETRIEVE_MONITORED_NULL":   "no_data",
	} {
		camara("v2", "client_credentials", "retrieve_date").Rows(t, []carriertest.Row{{Name: name, Body: encode(t, examples[name].Value.Value), Want: want}})
	}
}
