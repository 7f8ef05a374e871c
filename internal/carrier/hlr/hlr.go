// Package hlr asks hlr-lookups.com, API v2.
package hlr

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
)

const (
	// endpoint is what gets signed: the path without its /api/v2.
	endpoint = "/hlr-lookup"
	facts    = fusion.InvalidNumber | fusion.Unreachable | fusion.Roaming | fusion.Ported
)

// Adapter implements carrier.Adapter.
type Adapter struct {
	*carrier.Client
	url    string
	key    string
	secret []byte
}

// New returns an adapter for the site's account.
func New(p *config.Provider, site *config.Site) (*Adapter, error) {
	return &Adapter{
		Client: carrier.NewClient(p.MaxConcurrent, p.Timeout),
		url:    site.BaseURL + "/api/v2" + endpoint,
		key:    site.Credentials.Key.Reveal(),
		secret: []byte(site.Credentials.Secret.Reveal()),
	}, nil
}

// Sees implements carrier.Adapter.
func (*Adapter) Sees(carrier.Query) fusion.Facts { return facts }

// Lookup implements carrier.Adapter.
func (a *Adapter) Lookup(ctx context.Context, q carrier.Query) carrier.Result {
	body, _ := json.Marshal(map[string]string{"msisdn": q.Phone}) // strings always encode
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	header := carrier.PostHeader("")
	header.Set("X-Digest-Key", a.key)
	header.Set("X-Digest-Timestamp", timestamp)
	header.Set("X-Digest-Signature", a.sign(timestamp, body))
	return a.Do(ctx, carrier.Request{URL: a.url, Header: header, Body: body}, read)
}

func (a *Adapter) sign(timestamp string, body []byte) string {
	mac := hmac.New(sha256.New, a.secret)
	mac.Write([]byte(endpoint + timestamp + http.MethodPost))
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

type response struct {
	Connectivity carrier.Text `json:"connectivity_status"`
	Processing   carrier.Text `json:"processing_status"`
	ErrorCode    carrier.Text `json:"error_code"`
	Source       carrier.Text `json:"data_source"`
	Network      carrier.Text `json:"mccmnc"`
	Ported       carrier.Flag `json:"is_ported"`
	Roaming      carrier.Flag `json:"is_roaming"`
}

func read(status int, body []byte) carrier.Result {
	if status != http.StatusOK {
		return carrier.ByStatus(status)
	}
	var (
		r     response
		parts carrier.Parts
	)
	parts.Decode(body, &r)
	parts.Expect(r.Connectivity != "")
	part := r.findings()
	if r.Processing != "" && r.Processing.Upper() != "COMPLETED" {
		part.Class, part.Detail = carrier.Unavailable, "the HLR lookup did not complete"
	}
	parts.Add(facts, part)
	return parts.Result()
}

func (r *response) findings() carrier.Result {
	part := carrier.Result{Carrier: r.Network.Network(), Billable: r.Connectivity != ""}
	// A route with only portability data calls every number connected.
	live := r.Source.Upper() == "LIVE_HLR"
	switch r.Connectivity.Upper() {
	case "INVALID_MSISDN":
		part.Facts.Set(fusion.InvalidNumber, true)
		return part
	case "ABSENT":
		part.Facts.Set(fusion.Unreachable, true)
	case "CONNECTED":
		if r.ErrorCode != "" && r.ErrorCode != "0" {
			part.Class, part.Detail = carrier.Unavailable, "HLR error code "+r.ErrorCode.Code()
		}
		if live {
			part.Facts.Set(fusion.Unreachable, false)
		}
	default: // UNDETERMINED, whose other fields are only defaults
		return part
	}
	part.SetFlag(fusion.Ported, r.Ported)
	if live {
		part.Facts.Set(fusion.InvalidNumber, false)
		part.SetFlag(fusion.Roaming, r.Roaming)
	}
	return part
}
