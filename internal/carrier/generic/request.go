package generic

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/phone"
)

// The values of request.auth.
const (
	authNone   = "none"
	authBasic  = "basic"
	authBearer = "bearer"
	authOAuth2 = "oauth2"
)

// The placeholders.
const (
	placeholderE164             = "{e164}"
	placeholderDigits           = "{digits}"
	placeholderCountry          = "{country}"
	placeholderWindowHours      = "{window_hours}"
	placeholderKey              = "{key}"
	placeholderSecret           = "{secret}"
	placeholderLastVerified     = "{last_verified}"
	placeholderLastVerifiedDate = "{last_verified_date}"
)

var (
	// placeholder also matches misspelt ones, so that the config's check finds them.
	placeholder = regexp.MustCompile(`\{ ?[\w.-]+ ?\}`)
	// In compact JSON, a quote after one of these opens a value: one inside a
	// string has a backslash before it.
	wholeHours = regexp.MustCompile(`([:,\[])"(\{window_hours\})"`)
)

// request makes the calls that a config.Request describes.
type request struct {
	site           *config.Site
	post           bool
	dated, undated config.Target
	header         http.Header // the part with no placeholders
	headers        map[string]config.Secret
}

func newRequest(described *config.Request, site *config.Site) *request {
	r := &request{
		site: site, post: described.Method == http.MethodPost, headers: described.Headers,
		dated: withLastVerified(described), undated: described.Target,
	}
	// A value that is the hours and nothing else is sent as a number.
	for _, target := range []*config.Target{&r.dated, &r.undated} {
		target.Body = config.JSON(wholeHours.ReplaceAllString(string(target.Body), "$1$2"))
	}
	var authorization string
	switch c := site.Credentials; described.Auth {
	case authBasic:
		authorization = carrier.BasicAuth(c.Key.Reveal(), c.Secret.Reveal())
	case authBearer:
		authorization = "Bearer " + c.Key.Reveal()
	}
	if r.header = carrier.GetHeader(authorization); r.post {
		r.header = carrier.PostHeader(authorization)
	}
	return r
}

func withLastVerified(r *config.Request) config.Target {
	return config.Target{Path: cmp.Or(r.WithLastVerified.Path, r.Path), Body: cmp.Or(r.WithLastVerified.Body, r.Body)}
}

// fill replaces each placeholder once, so a value that looks like one is sent as it is.
func (r *request) fill(q carrier.Query) carrier.Request {
	expand := func(template string, escape func(string) string) string {
		return placeholder.ReplaceAllStringFunc(template, func(name string) string { return escape(r.value(name, q)) })
	}
	target := r.dated
	if q.LastVerified.IsZero() {
		target = r.undated
	}
	filled := carrier.Request{URL: r.site.BaseURL + expand(target.Path, escapeURL), Header: r.header}
	if r.post {
		filled.Body = append([]byte{}, expand(string(target.Body), escapeJSON)...) // not nil, even if empty
	}
	if len(r.headers) > 0 {
		filled.Header = r.header.Clone()
	}
	for name, template := range r.headers {
		// A header has no escapes. The config allows only credentials that it can carry.
		filled.Header.Set(name, expand(template.Reveal(), func(value string) string { return value }))
	}
	return filled
}

func (r *request) value(name string, q carrier.Query) string {
	switch name {
	case placeholderE164:
		return q.Phone
	case placeholderDigits:
		return strings.TrimPrefix(q.Phone, "+")
	case placeholderCountry:
		number, _ := phone.Parse(q.Phone, "") // it was read when it was accepted
		return number.Country
	case placeholderWindowHours:
		return strconv.FormatInt(int64(wholeWindow(q)/time.Hour), 10)
	case placeholderKey:
		return r.site.Credentials.Key.Reveal()
	case placeholderSecret:
		return r.site.Credentials.Secret.Reveal()
	case placeholderLastVerified:
		return q.LastVerified.UTC().Format(time.RFC3339)
	case placeholderLastVerifiedDate:
		return q.LastVerified.UTC().Format(time.DateOnly)
	default:
		return "" // the config's check allows no other
	}
}

// wholeWindow is the swap window, rounded up to whole hours.
func wholeWindow(q carrier.Query) time.Duration {
	return (max(q.SwapWindow, time.Hour) + time.Hour - 1).Truncate(time.Hour)
}

// escapeURL leaves nothing with a meaning in either a path or a query.
func escapeURL(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }

func escapeJSON(value string) string {
	quoted, _ := json.Marshal(value) // strings always encode
	return string(quoted[1 : len(quoted)-1])
}
