package generic

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier/oauth"
	"github.com/fuseline/fuseline/internal/config"
)

// Type holds the config rules for a vendor that the config describes.
var Type = config.ProviderType{Name: "http", CheckDescription: checkProvider, CheckCredentials: checkSecrets}

var (
	placeholders      = []string{placeholderE164, placeholderDigits, placeholderCountry, placeholderWindowHours, placeholderKey, placeholderSecret}
	datedPlaceholders = []string{placeholderLastVerified, placeholderLastVerifiedDate}
	// The transport sets these itself.
	reservedHeaders = []string{"Host", "Content-Length", "Transfer-Encoding", "Connection", "Accept-Encoding"}
)

func checkProvider(check config.Checker, p *config.Provider) {
	checkRequest(check, &p.Request)
	checkResponse(check, p)
	checkCredentials(check, &p.Request, &p.Credentials)
	for _, country := range p.Countries {
		if check.IsSet(&country.Credentials) {
			checkCredentials(check, &p.Request, &country.Credentials)
		}
	}
}

// sends reports whether a call to the target holds one of the placeholders.
func sends(r *config.Request, target config.Target, names ...string) bool {
	text := target.Path + " " + string(target.Body)
	for _, value := range r.Headers {
		text += " " + value.Reveal()
	}
	return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(text, name) })
}

func alwaysSends(r *config.Request, names ...string) bool {
	return sends(r, r.Target, names...) && sends(r, withLastVerified(r), names...)
}

func everSends(r *config.Request, names ...string) bool {
	return sends(r, r.Target, names...) || sends(r, withLastVerified(r), names...)
}

func checkRequest(check config.Checker, r *config.Request) {
	if !check.IsSet(r) {
		check.Fault(r, "is required")
		return
	}
	hasBody := withLastVerified(r).Body != ""
	if r.Method == "" && hasBody {
		r.Method = http.MethodPost
	}
	r.Method, r.Auth = cmp.Or(r.Method, http.MethodGet), cmp.Or(r.Auth, authNone)
	check.OneOf(&r.Method, http.MethodGet, http.MethodPost)
	check.OneOf(&r.Auth, authBasic, authBearer, authOAuth2, authNone)
	if r.Method == http.MethodGet && hasBody {
		check.Fault(&r.Method, "a GET has no body; use POST, or put the values in the path")
	}
	check.Required(&r.Path)
	checkTarget(check, &r.Target, placeholders)
	checkTarget(check, &r.WithLastVerified, slices.Concat(placeholders, datedPlaceholders))
	checkHeaders(check, r)
	if !alwaysSends(r, placeholderE164, placeholderDigits) {
		check.Fault(r, "never sends the number; put {e164} or {digits} in its path, body or headers")
	}
}

func checkTarget(check config.Checker, t *config.Target, allowed []string) {
	checkPlaceholders(check, &t.Path, t.Path, allowed)
	checkPlaceholders(check, &t.Body, string(t.Body), allowed)
	path := placeholder.ReplaceAllString(t.Path, "x")
	_, err := url.ParseRequestURI(path)
	switch {
	case path == "":
	case path[0] != '/': // so that nothing in it can change the host
		check.Fault(&t.Path, "must start with /, and is added to base_url")
	case err != nil || strings.ContainsAny(path, " #{}"):
		check.Fault(&t.Path, "must be a URL's path and query, with any space, #, % or brace escaped")
	}
}

// checkPlaceholders does not quote the one at fault, which may be part of a secret.
func checkPlaceholders(check config.Checker, setting any, template string, allowed []string) {
	for _, name := range placeholder.FindAllString(template, -1) {
		switch {
		case slices.Contains(allowed, name):
		case slices.Contains(datedPlaceholders, name):
			check.Fault(setting, name+" is known only under with_last_verified")
		default:
			check.Fault(setting, "has an unknown placeholder; those here are "+strings.Join(allowed, ", "))
		}
	}
}

func checkHeaders(check config.Checker, r *config.Request) {
	seen := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(r.Headers)) {
		setting, value, canonical := check.Entry(&r.Headers, name), r.Headers[name].Reveal(), http.CanonicalHeaderKey(name)
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			check.Fault(setting, "is not a header's name")
		case seen[canonical]:
			check.Fault(setting, "is given twice; the case of a header's name does not matter")
		case slices.Contains(reservedHeaders, canonical):
			check.Fault(setting, "cannot be set")
		case canonical == "Authorization" && r.Auth != authNone:
			check.Fault(setting, "is also set by auth; give only one of them")
		case !httpguts.ValidHeaderFieldValue(value):
			check.Fault(setting, "must be printable text on one line")
		}
		seen[canonical] = true
		checkPlaceholders(check, setting, value, placeholders)
	}
}

func checkSecrets(check config.Checker, c *config.Credentials) {
	check.Printable(&c.Key, &c.Secret)
	if check.IsSet(&c.PrivateKey) {
		check.Fault(&c.PrivateKey, "is not used by the type http")
	}
}

// checkCredentials wants those that the request uses.
func checkCredentials(check config.Checker, r *config.Request, c *config.Credentials) {
	secret := func(setting *config.Secret, name string, needed bool) {
		if needed || everSends(r, name) {
			check.RequiredSecrets(setting)
		} else if check.IsSet(setting) {
			check.Warn(setting, "is never sent; set request.auth, or put "+name+" in the request")
		}
	}
	secret(&c.Key, placeholderKey, r.Auth == authBasic || r.Auth == authBearer)
	secret(&c.Secret, placeholderSecret, r.Auth == authBasic || r.Auth == authOAuth2)
	if r.Auth == authBasic && strings.Contains(c.Key.Reveal(), ":") {
		check.Fault(&c.Key, "cannot hold a colon under basic auth")
	}
	if r.Auth == authOAuth2 {
		check.URL(&c.TokenURL)
		check.Required(&c.ClientID)
		check.OneOf(&c.Grant, oauth.GrantClientCredentials)
	} else if check.IsSet(&c.TokenURL) {
		check.Fault(&c.TokenURL, "is used only with request.auth: oauth2")
	}
}

func checkResponse(check config.Checker, p *config.Provider) {
	r := &p.Response
	settingOf := func(field *string, fact fusion.Facts) any {
		if field == nil {
			return check.Entry(&r.Facts, fact.String())
		}
		return field
	}
	for _, field := range []*string{&r.Class, &r.SwappedAt, &r.SwapPeriod, &r.Carrier, &r.LineType} {
		if check.IsSet(field) {
			check.Required(field)
		}
	}
	_, flagsSwaps := r.Facts[fusion.SIMSwap]
	switch {
	case !flagsSwaps && r.SwapPeriod != "":
		check.Fault(&r.SwapPeriod, "is used only with facts.sim_swap")
	case !flagsSwaps || r.SwapPeriod != "":
	case alwaysSends(&p.Request, placeholderWindowHours):
		r.SwapPeriod = varWindow
	default:
		check.Fault(&r.SwapPeriod, "is required with facts.sim_swap: how far back the vendor looks, such as 24h")
	}

	compiled := newReader(r, func(field *string, fact fusion.Facts, fault error) {
		check.Fault(settingOf(field, fact), fault.Error())
	})
	warnIfBlind := func(e *expression, setting any) {
		if e != nil && !e.Reads(varBody) {
			check.Warn(setting, "does not read body, so a changed response would pass")
		}
	}
	warnIfBlind(compiled.swappedAt, &r.SwappedAt)
	for fact, e := range compiled.facts {
		warnIfBlind(e, settingOf(nil, fact))
	}
	if strings.Contains(r.Class, "no_data") || strings.Contains(r.Class, "bad_request") {
		warnIfBlind(compiled.class, &r.Class)
	}

	dated := p.Request.WithLastVerified != config.Target{}
	switch sees := r.Sees(); {
	case sees == 0 && !check.IsSet(&r.SwappedAt):
		check.Fault(r, "needs swapped_at, or at least one of facts")
	case dated && !sees.Has(fusion.Reassigned):
		check.Fault(&p.Request.WithLastVerified, "is used only with response.facts.reassigned")
	case dated && sees == fusion.Reassigned:
		check.Fault(r, "needs a fact besides reassigned, for the requests that have no last_verified_at")
	}
}
