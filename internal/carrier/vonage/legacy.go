package vonage

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/money"
)

// Unreachable and Roaming come from the mobile network, and the rest from databases.
const legacyFacts = fusion.Unreachable | fusion.Roaming | fusion.InvalidNumber | fusion.VoIP | fusion.Ported

var legacyStatuses = map[carrier.Text]carrier.Result{
	"1":   carrier.Failure(carrier.Throttled, "Vonage status 1: too many requests"),
	"3":   carrier.Failure(carrier.BadRequest, "Vonage status 3: invalid or missing parameter"),
	"999": carrier.Failure(carrier.Unavailable, "Vonage status 999: request not understood"),
	"4":   carrier.Failure(carrier.Account, "Vonage status 4: credentials refused"),
	"9":   carrier.Failure(carrier.Account, "Vonage status 9: out of credit"),
	"19":  carrier.Failure(carrier.Account, "Vonage status 19: Number Insight is not enabled"),
}

// Legacy implements carrier.Adapter for Number Insight Advanced, which Vonage
// ends on 2027-02-04. It cannot see SIM swaps.
type Legacy struct {
	*carrier.Client
	url    string
	header http.Header
}

// NewLegacy returns an adapter for the site's account.
func NewLegacy(p *config.Provider, site *config.Site) (*Legacy, error) {
	return &Legacy{
		Client: carrier.NewClient(p.MaxConcurrent, p.Timeout),
		url:    site.BaseURL + "/ni/advanced/json?number=",
		header: carrier.GetHeader(carrier.BasicAuth(site.Credentials.Key.Reveal(), site.Credentials.Secret.Reveal())),
	}, nil
}

// Sees implements carrier.Adapter.
func (*Legacy) Sees(carrier.Query) fusion.Facts { return legacyFacts }

// Lookup implements carrier.Adapter.
func (a *Legacy) Lookup(ctx context.Context, q carrier.Query) carrier.Result {
	request := carrier.Request{URL: a.url + url.QueryEscape(strings.TrimPrefix(q.Phone, "+")), Header: a.header}
	return a.Do(ctx, request, func(status int, body []byte) carrier.Result { return a.read(q, status, body) })
}

type legacyResponse struct {
	Status    carrier.Text `json:"status"`
	Outcome   carrier.Text `json:"lookup_outcome"`
	Price     carrier.Text `json:"request_price"`
	Refund    carrier.Text `json:"refund_price"`
	Valid     carrier.Text `json:"valid_number"`
	Reachable carrier.Text `json:"reachable"`
	Ported    carrier.Text `json:"ported"`
	Roaming   roaming      `json:"roaming"`
	Current   struct {
		Code carrier.Text `json:"network_code"`
		Type carrier.Text `json:"network_type"`
	} `json:"current_carrier"`
}

// charged reports whether the reply states a price that it does not refund.
func (r *legacyResponse) charged() bool {
	price, _ := money.Parse(string(r.Price)) // none is zero
	refund, _ := money.Parse(string(r.Refund))
	return price > refund
}

// roaming arrives as an object, as null or as a bare string.
type roaming struct {
	Status carrier.Text `json:"status"`
}

func (r *roaming) UnmarshalJSON(data []byte) error {
	if data[0] != '{' {
		return r.Status.UnmarshalJSON(data)
	}
	type object roaming
	return json.Unmarshal(data, (*object)(r))
}

// What each value says about its fact: true is bad. Others say nothing.
var (
	invalidWhen = map[string]carrier.Flag{
		"valid": carrier.False, "inferred": carrier.False, "not_valid": carrier.True, "inferred_not_valid": carrier.True,
	}
	portedWhen = map[string]carrier.Flag{
		"not_ported": carrier.False, "assumed_not_ported": carrier.False, "ported": carrier.True, "assumed_ported": carrier.True,
	}
	unreachableWhen = map[string]carrier.Flag{
		"reachable": carrier.False, "absent": carrier.True, "undeliverable": carrier.True,
		"bad_number": carrier.True, "blacklisted": carrier.True,
	}
	roamingWhen = map[string]carrier.Flag{"not_roaming": carrier.False, "roaming": carrier.True}
)

func (*Legacy) read(q carrier.Query, status int, body []byte) carrier.Result {
	if status != http.StatusOK {
		return carrier.ByStatus(status)
	}
	var (
		r     legacyResponse
		parts carrier.Parts
		part  carrier.Result
	)
	parts.Decode(body, &r)
	parts.Expect(r.Status != "")
	switch r.Status {
	case "0", "":
		if r.Outcome == "2" {
			return carrier.Result{Class: carrier.Unavailable, Billable: r.charged(), Detail: "Vonage lookup_outcome 2: the lookup failed"}
		}
		part.SetFlag(fusion.Unreachable, unreachableWhen[r.Reachable.Lower()])
		part.SetFlag(fusion.Roaming, roamingWhen[r.Roaming.Status.Lower()])
	case "43", "44", "45":
		// No live lookup, which is how whole countries answer: not a failure.
	default:
		return legacyFailure(r.Status, q.Phone)
	}
	part.SetFlag(fusion.InvalidNumber, invalidWhen[r.Valid.Lower()])
	part.SetFlag(fusion.Ported, portedWhen[r.Ported.Lower()])
	part.SetLineType(lineTypes[r.Current.Type.Lower()])
	part.Carrier, part.Billable = r.Current.Code.Network(), r.charged()
	parts.Add(legacyFacts, part)
	return parts.Result()
}

func legacyFailure(status carrier.Text, phone string) carrier.Result {
	if result, ok := legacyStatuses[status]; ok {
		return result
	}
	// Status 5 means both an internal error and a malformed number.
	if status == "5" {
		return carrier.BadNumberOrOutage(phone, "Vonage status 5")
	}
	return carrier.Failure(carrier.Unavailable, "Vonage status "+status.Code())
}
