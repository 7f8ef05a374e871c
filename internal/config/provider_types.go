package config

// providerType is what the config needs to know about an adapter.
type providerType struct {
	// baseURL is empty where each account has its own.
	baseURL         string
	packages        []string
	defaultPackages []string
	// apiVersions lists the default first.
	apiVersions      []string
	checkCredentials func(*report, *Credentials)
	warning          string
}

var providerTypes = map[string]providerType{
	TwilioLookup: {
		baseURL: "https://lookups.twilio.com",
		packages: []string{
			"sim_swap", "line_type_intelligence", "call_forwarding", "line_status", "sms_pumping_risk", "reassigned_number",
		},
		defaultPackages:  []string{"sim_swap", "line_type_intelligence"},
		checkCredentials: checkKeyAndSecret,
	},
	VonageIdentityInsights: {
		baseURL:          "https://api-eu.vonage.com",
		packages:         []string{"format", "sim_swap", "current_carrier", "original_carrier", "roaming", "reachability"},
		defaultPackages:  []string{"format", "sim_swap", "current_carrier"},
		checkCredentials: checkApplication,
	},
	VonageNumberInsight: {
		baseURL:          "https://api.nexmo.com",
		checkCredentials: checkKeyAndSecret,
		warning:          "Vonage ends Number Insight on 2027-02-04; move to " + VonageIdentityInsights,
	},
	HLRLookups: {
		baseURL:          "https://www.hlr-lookups.com",
		checkCredentials: checkKeyAndSecret,
	},
	CAMARASIMSwap: {
		packages:         []string{"check", "retrieve_date"},
		defaultPackages:  []string{"check", "retrieve_date"},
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
