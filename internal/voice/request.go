package voice

import (
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const (
	// maxMessage leaves room for the backup notice within the 3,000 characters that the carrier speaks.
	maxMessage = 2500
	maxChoice  = 64
	// validKeys leaves out #, which ends the input instead of being input.
	validKeys = "0123456789*"
)

// newCall checks a request and fills in its defaults.
func newCall(tenant *config.Tenant, r streams.CallRequest, now time.Time) (*call.Call, *streams.Problem) {
	if r.Choices == nil {
		r.Choices = map[string]string{"1": "confirmed", "2": "blocked"}
	}
	if problem := wire.CheckID(r.ID); problem != nil {
		return nil, problem
	}
	number, problem := phone.Parse(r.Phone, r.Country)
	if problem != nil {
		return nil, problem
	}
	if !slices.Contains(tenant.CallCountries, number.Country) {
		return nil, wire.Fault(streams.CodeCountryForbidden, "phone",
			"is in "+number.Country+", which is not among the tenant's call_countries")
	}
	if !speakable(r.Message, maxMessage) {
		return nil, wire.Invalid("message", fmt.Sprintf("must have 1 to %d characters, and no control characters", maxMessage))
	}
	if problem := checkChoices(r.Choices); problem != nil {
		return nil, problem
	}
	c := &call.Call{
		Tenant: tenant.Name, ID: r.ID, Nonce: rand.Text(), Created: now,
		Phone: number.E164, Country: number.Country,
		Message: r.Message, Choices: r.Choices, WantReceipt: r.Receipt == nil || *r.Receipt,
	}
	c.Fingerprint = fingerprint(c)
	return c, nil
}

func checkChoices(choices map[string]string) *streams.Problem {
	if len(choices) == 0 {
		return wire.Invalid("choices", "must have at least one key, or be left out")
	}
	for _, key := range slices.Sorted(maps.Keys(choices)) {
		switch result := choices[key]; {
		case len(key) != 1 || !strings.Contains(validKeys, key):
			return wire.Invalid("choices", "may have only the keys 0 to 9 and *")
		case !speakable(result, maxChoice):
			return wire.Invalid("choices", fmt.Sprintf("must give key %s a result of 1 to %d characters", key, maxChoice))
		case result == call.NoInput || result == call.Unreached || result == call.Failed:
			return wire.Invalid("choices", "may not use "+result+", which means that no choice was made")
		}
	}
	return nil
}

func speakable(text string, limit int) bool {
	return strings.TrimSpace(text) != "" && utf8.RuneCountInString(text) <= limit &&
		!strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// fingerprint is the same for requests that would make the same call. Stored
// calls are compared by it, so it can never change.
func fingerprint(c *call.Call) string {
	parts := []string{c.Phone, c.Message, strconv.FormatBool(c.WantReceipt)}
	for _, key := range slices.Sorted(maps.Keys(c.Choices)) {
		parts = append(parts, key, c.Choices[key])
	}
	return bus.Hash(parts...)
}
