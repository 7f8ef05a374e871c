package config

import (
	"slices"

	"github.com/fuseline/fuseline/fusion"
)

// providerType is what the config needs to know about an adapter.
type providerType struct {
	// baseURL is empty where each account has its own.
	baseURL         string
	packages        []string
	defaultPackages []string
	// sees repeats what the adapter's Sees says; a test holds the two together.
	sees []sight
	// apiVersions lists the default first.
	apiVersions      []string
	checkCredentials func(*report, *Credentials)
	warning          string
}

// sight is a set of facts, and the packages that must all be bought to see it.
type sight struct {
	facts fusion.Facts
	needs []string
}

func seen(facts fusion.Facts, needs ...string) sight { return sight{facts, needs} }

// factsAt is what a provider of this type is asked about at a site.
func (t providerType) factsAt(site *Site) (facts fusion.Facts) {
	missing := func(name string) bool { return !slices.Contains(site.Packages, name) }
	for _, s := range t.sees {
		if !slices.ContainsFunc(s.needs, missing) {
			facts |= s.facts
		}
	}
	return facts
}

var providerTypes = map[string]providerType{
	TwilioLookup: {
		baseURL: "https://lookups.twilio.com",
		packages: []string{
			"sim_swap", "line_type_intelligence", "call_forwarding", "line_status", "sms_pumping_risk", "reassigned_number",
		},
		defaultPackages: []string{"sim_swap", "line_type_intelligence"},
		sees: []sight{
			seen(fusion.InvalidNumber), seen(fusion.SIMSwap, "sim_swap"), seen(fusion.VoIP, "line_type_intelligence"),
			seen(fusion.CallForwarding, "call_forwarding"), seen(fusion.Unreachable, "line_status"),
			seen(fusion.SMSPumping, "sms_pumping_risk"), seen(fusion.Reassigned, "reassigned_number"),
		},
		checkCredentials: checkKeyAndSecret,
	},
	VonageIdentityInsights: {
		baseURL:         "https://api-eu.vonage.com",
		packages:        []string{"format", "sim_swap", "current_carrier", "original_carrier", "roaming", "reachability"},
		defaultPackages: []string{"format", "sim_swap", "current_carrier"},
		sees: []sight{
			seen(fusion.InvalidNumber), seen(fusion.SIMSwap, "sim_swap"), seen(fusion.VoIP, "current_carrier"),
			seen(fusion.Ported, "current_carrier", "original_carrier"),
			seen(fusion.Roaming, "roaming"), seen(fusion.Unreachable, "reachability"),
		},
		checkCredentials: checkApplication,
	},
	VonageNumberInsight: {
		baseURL:          "https://api.nexmo.com",
		sees:             []sight{seen(fusion.InvalidNumber | fusion.VoIP | fusion.Ported | fusion.Unreachable | fusion.Roaming)},
		checkCredentials: checkKeyAndSecret,
		warning:          "Vonage ends Number Insight on 2027-02-04; move to " + VonageIdentityInsights,
	},
	HLRLookups: {
		baseURL:          "https://www.hlr-lookups.com",
		sees:             []sight{seen(fusion.InvalidNumber | fusion.Ported | fusion.Unreachable | fusion.Roaming)},
		checkCredentials: checkKeyAndSecret,
	},
	CAMARASIMSwap: {
		packages:         []string{"check", "retrieve_date"},
		defaultPackages:  []string{"check", "retrieve_date"},
		sees:             []sight{seen(fusion.SIMSwap)},
		apiVersions:      []string{"v2", "v1", "v0"},
		checkCredentials: checkOAuthClient,
	},
}

func checkKeyAndSecret(r *report, c *Credentials) {
	required(r, &c.Key, &c.Secret)
	checkPrintable(r, &c.Key, &c.Secret)
}

func checkApplication(r *report, c *Credentials) {
	required(r, &c.ApplicationID)
	required(r, &c.PrivateKey)
	checkPrivateKey(r, &c.PrivateKey, true)
}

func checkOAuthClient(r *report, c *Credentials) {
	checkOpenURL(r, &c.TokenURL)
	required(r, &c.ClientID)
	if c.Grant == "" {
		c.Grant = GrantClientCredentials
	}
	oneOf(r, &c.Grant, c.Grant, GrantClientCredentials, GrantJWTBearer)
	if c.Grant == GrantJWTBearer || r.isSet(&c.PrivateKey) {
		required(r, &c.PrivateKey)
	} else if !r.isSet(&c.Secret) {
		r.fault(&c.PrivateKey, "give private_key, private_key_file or secret")
	}
	checkPrintable(r, &c.Secret)
	checkPrivateKey(r, &c.PrivateKey, false)
}
