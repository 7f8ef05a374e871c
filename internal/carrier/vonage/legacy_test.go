package vonage

import (
	"testing"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

var legacy = carriertest.Vendor[*Legacy]{
	New: NewLegacy, Types: []config.ProviderType{LegacyType},
	Sim: sim.Legacy, Settings: "type: vonage_number_insight, credentials: {key: sim-key, secret: SECRET}",
}

func TestLegacySuite(t *testing.T) { legacy.Run(t) }

const (
	static = `"valid_number": "valid", "ported": "not_ported", "current_carrier": {"network_code": "310090", "network_type": "mobile"}`
	live   = `"reachable": "reachable", "roaming": {"status": "not_roaming"}`

	staticOnly = "answer clean=invalid_number,voip,ported carrier=310090 line=mobile"
)

var legacyRows = []carriertest.Row{
	{Name: "0", Body: `{"status": 0, "lookup_outcome": 0, ` + static + `,` + live + `}`,
		Want: "answer clean=invalid_number,voip,unreachable,roaming,ported carrier=310090 line=mobile"},
	{Name: "0, partial", Body: `{"status": 0, "lookup_outcome": 1, ` + static + `}`, Want: staticOnly},
	{Name: "0, failed", Body: `{"status": 0, "lookup_outcome": 2, ` + static + `}`, Want: "unavailable"},
	{Name: "1", Body: `{"status": 1}`, Want: "throttled"},
	{Name: "3", Body: `{"status": 3, "status_message": "bad [ 447400123456 ]"}`, Want: "bad_request"},
	{Name: "999", Body: `{"status": 999}`, Want: "unavailable"},
	{Name: "4", Body: `{"status": 4}`, Want: "account"},
	{Name: "9", Body: `{"status": "9"}`, Want: "account"},
	{Name: "19", Body: `{"status": 19}`, Want: "account"},
	{Name: "5 for a valid number", Body: `{"status": 5}`, Want: "unavailable"},
	{Name: "43 with nothing", Body: `{"status": 43, "lookup_outcome": 2}`, Want: "no_data"},
	{Name: "44 with carrier data", Body: `{"status": 44, "roaming": "unknown", ` + static + `}`, Want: staticOnly},
	{Name: "45 has no live facts", Body: `{"status": 45, ` + static + `,` + live + `}`, Want: staticOnly},
	{Name: "new status", Body: `{"status": 447400123456}`, Want: "unavailable"},
	{Name: "no status is not status 0", Body: `{` + static + `}`, Want: "unavailable failed=invalid_number,voip,unreachable,roaming,ported"},
	{Name: "all null", Body: `{"status": 0, "valid_number": "valid", "ported": null, "roaming": null, "reachable": null, "current_carrier": null}`, Want: "no_data"},
	{Name: "all unknown", Body: `{"status": 0, "valid_number": "unknown", "ported": "unknown", "roaming": "unknown", "reachable": "unknown", "current_carrier": {"network_type": "unknown"}}`, Want: "no_data"},
	{Name: "inferred and assumed", Body: `{"status": 0, "valid_number": "inferred_not_valid", "ported": "assumed_ported"}`, Want: "answer bad=invalid_number,ported"},
	{Name: "blacklisted", Body: `{"status": 0, "reachable": "blacklisted"}`, Want: "answer bad=unreachable"},
	{Name: "undeliverable", Body: `{"status": 0, "reachable": "undeliverable"}`, Want: "answer bad=unreachable"},
}

func TestLegacyResponses(t *testing.T) { legacy.Rows(t, legacyRows) }

func FuzzLegacyResponse(f *testing.F) { legacy.Fuzz(f, legacyRows, (*Legacy).read) }

func TestStatus5ForAnInvalidNumberIsNoOutage(t *testing.T) {
	adapter := legacy.At(t, carriertest.Stub(t, carriertest.Reply(200, `{"status": 5}`)))
	carriertest.Expect(t, adapter, carrier.Query{Phone: "+11234567890"}, "bad_request")
}
