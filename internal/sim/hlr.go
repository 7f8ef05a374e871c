package sim

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

type hlr struct{}

func (hlr) read(l *lookup, a *auth) failure {
	var r struct {
		MSISDN string `json:"msisdn"`
	}
	_ = json.Unmarshal(l.body, &r) // a call with no number is refused
	l.phone = withPlus(r.MSISDN)

	header := l.request.Header
	timestamp, signature := header.Get("X-Digest-Timestamp"), header.Get("X-Digest-Signature")
	seconds, _ := strconv.ParseInt(timestamp, 10, 64)
	fresh := time.Since(time.Unix(seconds, 0)).Abs() <= clockSkew
	signed := a.accepts(header.Get("X-Digest-Key"), func(account Account) bool {
		return account.Secret != "" && signature == digest(account.Secret, "/hlr-lookup"+timestamp+"POST"+string(l.body))
	})
	return pick(fresh && signed && signature != "", noFailure, badCredentials)
}

// hlrErrors is a guess, as the vendor does not document its error body.
type hlrErrors struct {
	Errors []string `json:"errors"`
}

func (hlr) refuse(l *lookup, why failure) (int, any) {
	status := l.httpStatus(why)
	return status, hlrErrors{[]string{l.message(http.StatusText(status))}}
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

func (hlr) answer(l *lookup) (int, any) {
	if l.refuses(All) {
		return http.StatusForbidden, hlrErrors{[]string{l.message("Forbidden")}}
	}
	r := &hlrLookup{
		ID: requestID(), MSISDN: l.phone, Connectivity: "UNDETERMINED", OriginalName: networkName, OriginalCountry: l.country,
		Cost: "0.0100", Timestamp: time.Now().Format("2006-01-02 15:04:05.000-0700"), Processing: "COMPLETED", Source: "LIVE_HLR",
	}
	switch {
	case l.fails(All):
		r.Processing, r.ErrorCode = "FAILED", new(l.message("ROUTE_FAILURE"))
	case l.has(fusion.InvalidNumber):
		r.Connectivity = "INVALID_MSISDN"
	case !l.noData():
		network := l.network()
		r.Network, r.MCC, r.MNC = &network, new(network[:3]), new(network[3:])
		r.Connectivity = pick(l.has(fusion.Unreachable), "ABSENT", "CONNECTED")
		r.Ported, r.Roaming = l.has(fusion.Ported), l.has(fusion.Roaming)
	}
	return http.StatusOK, r
}
