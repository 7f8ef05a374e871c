package sim

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

type hlr struct{}

func (hlr) read(c *call, a *auth) trouble {
	var r struct {
		MSISDN string `json:"msisdn"`
	}
	_ = json.Unmarshal(c.body, &r) // a call with no number is refused
	c.phone = withPlus(r.MSISDN)

	header := c.request.Header
	timestamp, signature := header.Get("X-Digest-Timestamp"), header.Get("X-Digest-Signature")
	seconds, _ := strconv.ParseInt(timestamp, 10, 64)
	fresh := time.Since(time.Unix(seconds, 0)).Abs() <= clockSkew
	signed := a.admits(header.Get("X-Digest-Key"), func(account Account) bool {
		return account.Secret != "" && signature == digest(account.Secret, "/hlr-lookup"+timestamp+"POST"+string(c.body))
	})
	return pick(fresh && signed && signature != "", none, badCredentials)
}

// hlrErrors is a guess, as the vendor does not document its error body.
type hlrErrors struct {
	Errors []string `json:"errors"`
}

func (hlr) refuse(c *call, why trouble) (int, any) {
	status := c.httpStatus(why)
	return status, hlrErrors{[]string{c.message(http.StatusText(status))}}
}

type hlrLookup struct {
	ID              string  `json:"id"`
	MSISDN          string  `json:"msisdn"`
	Connectivity    string  `json:"connectivity_status"`
	Network         *string `json:"mccmnc"`
	MCC             *string `json:"mcc"`
	MNC             *string `json:"mnc"`
	OriginalName    string  `json:"original_network_name"`
	OriginalCountry string  `json:"original_country_code"`
	Ported          bool    `json:"is_ported"`
	Roaming         bool    `json:"is_roaming"`
	Cost            string  `json:"cost"`
	Timestamp       string  `json:"timestamp"`
	Processing      string  `json:"processing_status"`
	ErrorCode       *string `json:"error_code"`
	Source          string  `json:"data_source"`
}

func (hlr) answer(c *call) (int, any) {
	if c.refuses(All) {
		return http.StatusForbidden, hlrErrors{[]string{c.message("Forbidden")}}
	}
	r := &hlrLookup{
		ID: requestID(), MSISDN: c.phone, Connectivity: "UNDETERMINED", OriginalName: networkName, OriginalCountry: c.country,
		Cost: "0.0100", Timestamp: time.Now().Format("2006-01-02 15:04:05.000-0700"), Processing: "COMPLETED", Source: "LIVE_HLR",
	}
	switch {
	case c.fails(All):
		r.Processing, r.ErrorCode = "FAILED", new(c.message("ROUTE_FAILURE"))
	case c.has(fusion.InvalidNumber):
		r.Connectivity = "INVALID_MSISDN"
	case !c.noData():
		network := c.network()
		r.Network, r.MCC, r.MNC = &network, new(network[:3]), new(network[3:])
		r.Connectivity = pick(c.has(fusion.Unreachable), "ABSENT", "CONNECTED")
		r.Ported, r.Roaming = c.has(fusion.Ported), c.has(fusion.Roaming)
	}
	return http.StatusOK, r
}
