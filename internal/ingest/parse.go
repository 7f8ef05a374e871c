package ingest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"time"

	"github.com/nats-io/nuid"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const maxDeadline = time.Minute

// checkedRequest is a request that has passed the cheap checks.
type checkedRequest struct {
	streams.Request
	feature  *config.Feature
	clientIP netip.Addr
}

// readVerification checks only what admission needs, since most of a flood is
// refused right after it.
func readVerification(r *request) (*checkedRequest, *streams.Problem) {
	v := &checkedRequest{Request: streams.Request{ID: wire.Absent, Account: wire.Absent}}
	if problem := wire.Unmarshal(r.body, &v.Request); problem != nil {
		return nil, problem
	}
	if problem := r.chooseClass(v.Class); problem != nil {
		return nil, problem
	}
	name := cmp.Or(v.Feature, config.DefaultFeature)
	if v.feature = r.config.Features[name]; v.feature == nil {
		return nil, wire.Fault(streams.CodeUnknownFeature, "feature", "is not one that the config defines")
	}
	if !r.mayUse(name) {
		return nil, wire.Fault(streams.CodeFeatureForbidden, "feature", name+" is not allowed for this key")
	}
	if v.ClientIP != "" {
		var ok bool
		if v.clientIP, ok = parseAddress(v.ClientIP); !ok {
			return nil, wire.Invalid("client_ip", "must be an IP address")
		}
		r.address = v.clientIP
	}
	return v, nil
}

// order checks the rest, and gives the request its normal form.
func (v *checkedRequest) order(r *request) (*verification.Order, *streams.Problem) {
	o := &verification.Order{
		Tenant: r.tenant.Name, ID: v.ID, Class: r.class, Received: r.received, Waiting: !r.async,
		Deadline: cmp.Or(time.Duration(v.DeadlineMS)*time.Millisecond, v.feature.Deadline), OwnDeadline: v.DeadlineMS != 0,
	}
	// A missing id is made up. An empty one is refused, since it is a bug in the
	// caller that would silently lose idempotency.
	if v.ID == wire.Absent {
		o.ID, o.NewID = nuid.Next(), true
	} else if problem := wire.CheckID(v.ID); problem != nil {
		return nil, problem
	}
	if v.DeadlineMS < 0 || v.DeadlineMS > maxDeadline.Milliseconds() {
		return nil, wire.Invalid("deadline_ms", fmt.Sprintf("must be from 1 to %d", maxDeadline.Milliseconds()))
	}
	number, problem := phone.Parse(v.Phone, v.Country)
	if problem != nil {
		number, problem = v.sandboxNumber(r.config, problem)
	}
	if problem != nil {
		return nil, problem
	}
	o.Phone, o.Country = number.E164, number.Country
	o.Listed = verdicts.Listed(r.tenant, v.feature, o.Phone)
	if o.LastVerified, problem = readLastVerified(v.LastVerifiedAt, r.received); problem != nil {
		return nil, problem
	}
	canonical, problem := readMetadata(v.Metadata)
	if problem != nil {
		return nil, problem
	}
	if canonical != "" {
		o.Metadata = v.Metadata
	}
	hashed := []string{o.Phone, v.feature.Name, o.Class.String(), canonical, v.clientIP.String(), o.LastVerified.Format(time.RFC3339)}
	if v.Account != wire.Absent { // a request with none keeps the hash that the first release gave it
		if problem := wire.CheckAccount(v.Account); problem != nil {
			return nil, problem
		}
		o.Account, hashed = v.Account, append(hashed, v.Account)
	}
	o.BodyHash = bus.Hash(hashed...)
	return o, nil
}

// sandboxNumber takes a test number that phone.Parse has refused, if the feature has a provider to ask about it.
func (v *checkedRequest) sandboxNumber(cfg *config.Config, refusal *streams.Problem) (phone.Number, *streams.Problem) {
	e164, ok := phone.Sandbox(v.Phone)
	switch {
	case !ok || refusal.Field != "phone":
		return phone.Number{}, refusal
	case len(verdicts.ProvidersFor(cfg, v.feature.Name, config.SandboxCountry)) == 0:
		return phone.Number{}, wire.Fault(streams.CodeInvalidPhone, "phone", "is a test number, and no provider of this feature has sandbox: true")
	}
	return phone.Number{E164: e164, Country: config.SandboxCountry}, nil
}

func readLastVerified(text string, now time.Time) (time.Time, *streams.Problem) {
	if text == "" {
		return time.Time{}, nil
	}
	at, ok := when.Instant(text)
	if !ok {
		day, err := time.Parse(time.DateOnly, text)
		at, ok = day, err == nil
	}
	switch {
	case !ok:
		return time.Time{}, wire.Invalid("last_verified_at", "must be a date such as 2026-01-02, or an RFC 3339 time with its zone")
	case at.After(now.Add(24 * time.Hour)): // a day, for a date in any time zone
		return time.Time{}, wire.Invalid("last_verified_at", "is in the future")
	case at.Year() < 1900:
		return time.Time{}, wire.Invalid("last_verified_at", "is too long ago; leave it out if it is not known")
	}
	return at.UTC(), nil
}

// readMetadata gives a form of the metadata that spacing, escapes and the
// order of keys do not change. It is empty when there is none.
func readMetadata(raw json.RawMessage) (canonical string, problem *streams.Problem) {
	// PHP and Lua write an empty object as an empty array.
	if len(raw) == 0 || raw[0] == '[' && len(bytes.TrimSpace(raw[1:len(raw)-1])) == 0 {
		return "", nil
	}
	var fields map[string]any // the caller's own shape
	dec := json.NewDecoder(bytes.NewReader(raw))
	dec.UseNumber()
	if dec.Decode(&fields) != nil {
		return "", wire.Invalid("metadata", "must be an object")
	}
	if len(fields) == 0 {
		return "", nil
	}
	sorted, err := wire.Marshal(fields)
	if err != nil || len(sorted) > streams.MaxMetadataBytes {
		return "", wire.Invalid("metadata", fmt.Sprintf("is over %d KiB", streams.MaxMetadataBytes>>10))
	}
	return string(sorted), nil
}
