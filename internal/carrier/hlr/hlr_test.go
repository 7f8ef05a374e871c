package hlr

import (
	"testing"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

var vendor = carriertest.Vendor[*Adapter]{
	New: New, Types: []config.ProviderType{Type},
	Sim: sim.HLR, Settings: "type: hlr_lookups, credentials: {key: sim-key, secret: SECRET}",
}

// The signature is from openssl dgst -sha256 -hmac.
func TestSignature(t *testing.T) {
	const want = "c775b533edf4a85b92a35501532387abedb94ea9f3073f2ad835d9f1d0c90215"
	if got := (&Adapter{secret: []byte("sesame")}).sign("1700000000", []byte(`{"msisdn":"+447400123456"}`)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestSuite(t *testing.T) { vendor.Run(t) }

func BenchmarkLookup(b *testing.B) { vendor.Benchmark(b) }

func lookup(connectivity, rest string) string {
	return `{"connectivity_status": "` + connectivity + `", "is_ported": false, "is_roaming": false, "timestamp": "2026-01-02 03:04:05.678+0300", ` + rest + `}`
}

const (
	live      = `"data_source": "LIVE_HLR"`
	allFailed = "unavailable failed=invalid_number,unreachable,roaming,ported"
)

var rows = []carriertest.Row{
	{Name: "connected", Body: lookup("CONNECTED", live+`, "mccmnc": "23402"`), Want: "answer clean=invalid_number,unreachable,roaming,ported carrier=23402"},
	{Name: "absent", Body: lookup("ABSENT", live), Want: "answer bad=unreachable clean=invalid_number,roaming,ported"},
	{Name: "unassigned", Body: lookup("INVALID_MSISDN", live), Want: "answer bad=invalid_number"},
	{Name: "undetermined", Body: lookup("UNDETERMINED", live), Want: "no_data"},
	{Name: "new status", Body: lookup("DORMANT", live), Want: "no_data"},
	{Name: "portability data alone", Body: lookup("CONNECTED", `"data_source": "MNP_DB"`), Want: "answer clean=ported"},
	{Name: "no source", Body: `{"connectivity_status": "CONNECTED"}`, Want: "no_data"},
	{Name: "null flags", Body: `{"connectivity_status": "CONNECTED", "is_ported": null, "is_roaming": null, ` + live + `}`, Want: "answer clean=invalid_number,unreachable"},
	{Name: "not completed", Body: lookup("UNDETERMINED", `"processing_status": "REJECTED"`), Want: allFailed},
	{Name: "error beside connected", Body: lookup("CONNECTED", live+`, "error_code": "no route to 447400123456"`), Want: allFailed},
	{Name: "number in place of a network", Body: lookup("UNDETERMINED", `"mccmnc": "447400123456"`), Want: "no_data"},
	{Name: "400", Status: 400, Want: "unavailable"},
	{Name: "402", Status: 402, Want: "account"},
	{Name: "429", Status: 429, Want: "throttled"},
	{Name: "502", Status: 502, Want: "unavailable"},
}

func TestResponses(t *testing.T) { vendor.Rows(t, rows) }

func FuzzResponse(f *testing.F) {
	vendor.Fuzz(f, rows, func(_ *Adapter, _ carrier.Query, status int, body []byte) carrier.Result { return read(status, body) })
}
