package config

import (
	"crypto/rsa"
	"encoding/base64"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/nyaruka/phonenumbers"
)

// This file holds the checks that several sections share.

const (
	minSecretLength = 16
	minRSABits      = 2048
)

func required[T ~string](r *report, settings ...*T) {
	for _, setting := range settings {
		switch {
		case *setting != "":
		case r.isSet(setting):
			r.fault(setting, "is empty")
		default:
			r.fault(setting, "is required")
		}
	}
}

func positive[T int | int64 | time.Duration](r *report, settings ...*T) {
	for _, setting := range settings {
		if *setting == 0 && r.isSet(setting) {
			r.fault(setting, "must be more than 0")
		}
	}
}

func between[T int | time.Duration](r *report, setting *T, least, most T) {
	if *setting < least || *setting > most {
		r.reject(setting, "must be from %v to %v", least, most)
	}
}

func fraction(r *report, setting any, value float64) {
	if value > 1 && r.isSet(setting) {
		r.reject(setting, "must be from 0 to 1")
	}
}

func oneOf[T ~string](r *report, setting any, value T, allowed ...T) {
	if slices.Contains(allowed, value) || !r.isSet(setting) {
		return
	}
	names := make([]string, len(allowed))
	for i, name := range allowed {
		names[i] = string(name)
	}
	r.reject(setting, "must be one of %s", strings.Join(names, ", "))
}

func eachOneOf[T ~string](r *report, list []T, allowed ...T) {
	for i := range list {
		oneOf(r, &list[i], list[i], allowed...)
	}
}

func eachOnce(r *report, list []string) {
	for i, name := range list {
		if slices.Index(list, name) < i {
			r.reject(&list[i], "is listed twice")
		}
	}
}

// Names go into NATS subjects, metric labels and URL paths as they are.
var validName = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,63}$`)

func checkName(r *report, setting any, name string) {
	if !validName.MatchString(name) {
		r.reject(setting, "a name is up to 64 letters, digits, - and _, and starts with a letter or digit")
	}
}

// names checks that the items of one list have good names, all different.
type names map[string]bool

func (seen names) add(r *report, name *string) {
	required(r, name)
	checkName(r, name, *name)
	if seen[*name] {
		r.reject(name, "another item of this list has that name")
	}
	seen[*name] = true
}

func checkCountry(r *report, setting any, code string) {
	switch advice, mistake := countryMistake(code); {
	case !mistake:
	case advice == whatACountryIs:
		r.reject(setting, "%s", advice)
	default:
		r.fault(setting, "%s", advice)
	}
}

const whatACountryIs = "a country is a two-letter ISO 3166 code, such as DE"

func countryMistake(code string) (advice string, mistake bool) {
	switch upper := strings.ToUpper(code); {
	case phonenumbers.GetSupportedRegions()[code]:
		return "", false
	case upper == "UK":
		return "the United Kingdom's code is GB", true
	case phonenumbers.GetSupportedRegions()[upper]:
		return "write the country in capitals: " + upper, true
	default:
		return whatACountryIs, true
	}
}

func checkURL[T ~string](r *report, setting *T) *url.URL {
	required(r, setting)
	u, err := url.Parse(string(*setting))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		r.fault(setting, "must be a URL that starts with https:// or http://")
		return &url.URL{}
	}
	if u.Scheme == "http" && looksPublic(u.Hostname()) {
		r.warn(setting, "http:// is not encrypted; use https:// outside your own network")
	}
	return u
}

// looksPublic is false for a private address, and for a name with no dot, such as a container's.
func looksPublic(host string) bool {
	address, err := netip.ParseAddr(host)
	if err != nil {
		return strings.Contains(host, ".")
	}
	return !address.IsLoopback() && !address.IsPrivate() && !address.IsLinkLocalUnicast()
}

// checkPlainURL is for a URL whose login has settings of its own.
func checkPlainURL(r *report, setting *string) {
	if checkURL(r, setting).User != nil {
		r.fault(setting, "must not hold a user name or password")
	}
}

// checkBaseURL is for a URL that paths are added to.
func checkBaseURL(r *report, setting *string) {
	checkPlainURL(r, setting)
	if strings.ContainsAny(*setting, "?#") {
		r.fault(setting, "must not have a query or a fragment")
	}
	*setting = strings.TrimRight(*setting, "/")
}

// checkPrintable is for secrets that travel in a header or a NATS login.
func checkPrintable(r *report, secrets ...*Secret) {
	for _, secret := range secrets {
		if !r.isSet(secret) {
			continue
		}
		required(r, secret)
		text := secret.Reveal()
		if text != strings.TrimSpace(text) || strings.ContainsFunc(text, func(c rune) bool {
			return !unicode.IsPrint(c) || c == unicode.ReplacementChar
		}) {
			r.fault(secret, "must be printable text on one line, with no space at either end")
		}
	}
}

func checkWebhookSecret(r *report, secret *Secret) {
	encoded, prefixed := strings.CutPrefix(secret.Reveal(), "whsec_")
	switch key, err := base64.StdEncoding.DecodeString(encoded); {
	case !prefixed || err != nil || len(key) == 0:
		r.fault(secret, "must be whsec_ and then base64, such as the output of `openssl rand -base64 32`")
	case len(key) < 24:
		r.warn(secret, "is short enough to guess; use at least 24 random bytes")
	}
}

func checkPrivateKey(r *report, secret *Secret, mustBeRSA bool) {
	if *secret == "" {
		return
	}
	signer, err := secret.Signer()
	key, isRSA := signer.(*rsa.PrivateKey)
	switch {
	case err != nil:
		r.fault(secret, "%v", err)
	case mustBeRSA && !isRSA, isRSA && key.N.BitLen() < minRSABits:
		r.fault(secret, "must be an RSA key of at least %d bits", minRSABits)
	}
}
