package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/lanes"
)

// Tenant is a customer of the service. Rates are a second, fleet-wide, and
// zero means no limit.
type Tenant struct {
	Name string
	Rate float64 `yaml:"rate"`
	// Burst defaults to one second of Rate, and is at least 1 if Rate is set.
	Burst    float64 `yaml:"burst"`
	P0Rate   float64 `yaml:"p0_rate"`
	IPRate   float64 `yaml:"ip_rate"`
	MinTrust float64 `yaml:"min_trust"`
	// DailyBudget is for each UTC day, fleet-wide. Zero means none.
	DailyBudget money.Amount `yaml:"daily_budget"`
	// Retention is zero unless set: see [Config.RetentionOf].
	Retention time.Duration `yaml:"retention"`
	// NATSPassword defaults to the first key's secret. If the file has only that
	// secret's hash, it is empty, and the tenant has no NATS login.
	NATSPassword Secret `yaml:"nats_password"`
	// CallCountries is where voice calls may go. Empty means nowhere.
	CallCountries []string   `yaml:"call_countries"`
	Keys          []*Key     `yaml:"keys"`
	Webhooks      []Webhook  `yaml:"webhooks"`
	CAEP          []Receiver `yaml:"caep"`
	// Lists are read by rules.
	Lists map[string]*List `yaml:"lists"`
}

// Key is one of a tenant's API keys.
type Key struct {
	// ID is not secret. It is unique among all keys, safe as a subject token,
	// and the same in every process and across reloads.
	ID string
	// Name is optional, and is the operator's label for the key.
	Name   string `yaml:"name"`
	Secret Secret `yaml:"secret"`
	// SecretSHA256 is in place of Secret, which is then empty.
	SecretSHA256 Secret `yaml:"secret_sha256"`
	// Classes is never empty, and its first is the key's default.
	Classes []lanes.Class `yaml:"classes"`
	// Features limits what the key may ask for. Empty means all.
	Features []string `yaml:"features"`
	Rate     float64  `yaml:"rate"`
	// History lets the key search, follow the feed and erase.
	History bool `yaml:"history"`
}

// Webhook is an endpoint that gets a tenant's events.
type Webhook struct {
	Name string `yaml:"name"`
	// URL is a secret because many receivers put a token in it.
	URL            Secret `yaml:"url"`
	Secret         Secret `yaml:"secret"`
	PreviousSecret Secret `yaml:"previous_secret"`
	// Events and Decisions limit what is sent. Empty means all.
	Events    []string          `yaml:"events"`
	Decisions []fusion.Decision `yaml:"decisions"`
	// Retry lists the pauses between attempts.
	Retry   []time.Duration `yaml:"retry"`
	Timeout time.Duration   `yaml:"timeout"`
	// MaxBacklog is how many deliveries may wait for this endpoint.
	MaxBacklog int `yaml:"max_backlog"`
}

// maxWebhookBacklog leaves room for other endpoints in the store of deliveries.
const maxWebhookBacklog = 800_000

// Receiver is an endpoint that gets a tenant's revocations as CAEP events.
type Receiver struct {
	Name     string `yaml:"name"`
	URL      Secret `yaml:"url"`
	Audience string `yaml:"audience"`
	Dialect  string `yaml:"dialect"`
	// Authorization is the whole value of that header, if the receiver wants one.
	Authorization Secret          `yaml:"authorization"`
	Retry         []time.Duration `yaml:"retry"`
	Timeout       time.Duration   `yaml:"timeout"`
}

// The values of [Receiver.Dialect], which is the form that its events take.
const (
	DialectSSF  = "ssf"
	DialectOkta = "okta"
)

func (c *Config) resolveTenants(r *report, bearers map[digest]*Secret) {
	if len(c.Tenants) == 0 {
		r.fault(&c.Tenants, "at least one tenant is required")
	}
	c.keys = map[digest]tenantKey{}
	for _, name := range sortedKeys(c.Tenants) {
		t := c.Tenants[name]
		t.resolve(r, name)
		for _, key := range t.Keys {
			sum := checkBearer(r, &key.Secret, &key.SecretSHA256, bearers)
			if key.SecretSHA256 != "" && c.NATS.Password != "" && sum == digestOf(c.NATS.Password.Reveal()) {
				r.fault(&c.NATS.Password, "is also a key of %s, who could then log in as the service", r.placeOf(t).path)
			}
			c.keys[sum] = tenantKey{t, key}
			id := sha256.Sum256(sum[:])
			key.ID = fmt.Sprintf("%s-%x", name, id[:6])
			if len(key.Classes) == 0 {
				r.fault(&key.Classes, "needs at least one class")
			}
			eachOneOf(r, key.Features, sortedKeys(c.Features)...)
		}
		if c.NATS.Password != "" && t.NATSPassword == c.NATS.Password {
			r.fault(&c.NATS.Password, "is also the NATS password of %s, who could then log in as the service", r.placeOf(t).path)
		}
	}
}

func (t *Tenant) resolve(r *report, name string) {
	t.Name = name
	checkName(r, t, name)
	if name == ServiceUser {
		r.fault(t, "this name is kept for the service's own NATS user")
	}
	fraction(r, &t.MinTrust, t.MinTrust)
	switch {
	case t.Burst == 0 && t.Rate > 0:
		t.Burst = max(t.Rate, 1)
	case t.Burst > 0 && t.Burst < 1:
		r.reject(&t.Burst, "must be at least 1, or no request would fit")
	case t.Burst > 0 && t.Rate == 0:
		r.warn(&t.Burst, "has no effect without rate")
	}
	if r.isSet(&t.Retention) && t.Retention < time.Second {
		r.reject(&t.Retention, "must be at least 1s")
	}
	checkPrintable(r, &t.NATSPassword)
	if len(t.Keys) == 0 {
		r.fault(&t.Keys, "at least one key is required")
	} else {
		if t.NATSPassword == "" && t.Keys[0].Secret != "" && t.firstKeyIsLimited() {
			r.warn(&t.NATSPassword, "is not set, so the first key is the NATS login, and can subscribe to the verdicts of features that it lacks")
		}
		t.NATSPassword = cmp.Or(t.NATSPassword, t.Keys[0].Secret)
		if t.NATSPassword == "" && t.Keys[0].SecretSHA256 != "" {
			r.warn(&t.NATSPassword, "is not set, and NATS cannot check the first key against its secret_sha256, so this tenant can use HTTP but cannot log in to NATS")
		}
	}
	for i, code := range t.CallCountries {
		checkCountry(r, &t.CallCountries[i], code)
	}
	for name, list := range t.Lists {
		checkName(r, list, name)
	}
	webhooks, receivers := names{}, names{}
	for i := range t.Webhooks {
		webhooks.add(r, &t.Webhooks[i].Name)
		t.Webhooks[i].resolve(r)
	}
	for i := range t.CAEP {
		receiver := &t.CAEP[i]
		receivers.add(r, &receiver.Name)
		checkURL(r, &receiver.URL)
		required(r, &receiver.Audience)
		oneOf(r, &receiver.Dialect, receiver.Dialect, DialectSSF, DialectOkta)
		checkPrintable(r, &receiver.Authorization)
		positive(r, &receiver.Timeout)
	}
}

// firstKeyIsLimited reports whether another key may use a feature that the first may not.
func (t *Tenant) firstKeyIsLimited() bool {
	first := t.Keys[0].Features
	return len(first) > 0 && slices.ContainsFunc(t.Keys[1:], func(k *Key) bool {
		return len(k.Features) == 0 || slices.ContainsFunc(k.Features, func(f string) bool { return !slices.Contains(first, f) })
	})
}

func (w *Webhook) resolve(r *report) {
	checkURL(r, &w.URL)
	required(r, &w.Secret)
	checkWebhookSecret(r, &w.Secret)
	if w.PreviousSecret != "" {
		checkWebhookSecret(r, &w.PreviousSecret)
	}
	eachOneOf(r, w.Events, "verification.decided", "call.completed", "revocation.accepted")
	eachOneOf(r, w.Decisions, decisions...)
	positive(r, &w.Timeout)
	between(r, &w.MaxBacklog, 1, maxWebhookBacklog)
}
