package cli

import (
	"errors"
	"strings"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/phonelist"
)

// personFlags name whom a command is about.
type personFlags struct {
	Number  []string `arg:"" optional:"" help:"The phone number."`
	Country string   `placeholder:"CC" help:"The country of a number in national form, such as GB."`
	Account string   `placeholder:"NAME" help:"The tenant's own name for the user, in place of a number."`
	Tenant  *string  `placeholder:"NAME" help:"Only this tenant. By default, all that the token sees."`
}

// errEmptyTenant keeps an unset shell variable from turning one tenant into all of them.
var errEmptyTenant = errors.New("--tenant is empty; leave it out to take every tenant")

// tenant gives "" for all tenants.
func (f *personFlags) tenant() (string, error) {
	switch {
	case f.Tenant == nil:
		return "", nil
	case *f.Tenant == "":
		return "", errEmptyTenant
	}
	return *f.Tenant, nil
}

// phone gives the number in E.164 form, or "" if there is none.
func (f *personFlags) phone() (string, error) {
	// A number typed with spaces arrives as several arguments.
	text, country := strings.Join(f.Number, " "), phonelist.Country(f.Country)
	if e164, ok := phone.Sandbox(text); ok {
		return e164, nil
	}
	switch {
	case f.Country != "" && len(f.Number) == 0:
		return "", errors.New("--country goes with a phone number")
	case f.Country != "" && country == "":
		return "", errUnknownCountry
	case len(f.Number) == 0:
		return "", nil
	}
	number, problem := phonelist.ReadNumber(text, country)
	if problem != nil {
		return "", problem
	}
	return number.E164, nil
}
