package config

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/fuseline/fuseline/lanes"
)

const (
	maxReplicas  = 5 // JetStream's own limit
	maxVoiceText = 400
)

// resolve checks the decoded settings, and fills in those that depend on others.
func (c *Config) resolve(r *report, types providerTypes) {
	if c.PublicURL != "" {
		checkBaseURL(r, &c.PublicURL)
	}
	c.NATS.resolve(r)
	c.Retention.resolve(r)
	c.Breaker.resolve(r)
	positive(r, &c.Admission.SLO)
	for class := lanes.P1; class < lanes.Classes; class++ {
		positive(r, &c.Admission.Weights[class])
	}
	c.resolveProviders(r, types)
	c.resolveTariffs(r, types)
	for name, feature := range c.Features {
		feature.resolve(r, c, name)
		feature.checkStages(r, c)
		feature.checkPackages(r, c, types)
		feature.warnOfUnseenFacts(r, c, types)
		feature.warnOfInheritedCache(r)
		feature.warnOfMissingIssuer(r, c)
	}
	bearers := map[digest]*Secret{}
	c.resolveTokens(r, bearers)
	c.resolveTenants(r, bearers)
	c.checkRules(r, types)
	c.CAEP.Issuer = cmp.Or(c.CAEP.Issuer, c.PublicURL)
	checkPrivateKey(r, &c.CAEP.PrivateKey, true)
	c.resolveAlerts(r)
	c.checkAlertFilters(r)
	c.Voice.resolve(r)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

func (n *NATS) resolve(r *report) {
	between(r, &n.Replicas, 1, maxReplicas)
	if n.Replicas%2 == 0 {
		r.warn(&n.Replicas, "an even number survives no more lost nodes than %d does", n.Replicas-1)
	}
	oneOf(r, &n.Sync, n.Sync, SyncInterval, SyncAlways)
	checkPrintable(r, &n.Password)
}

func (k *Retention) resolve(r *report) {
	for _, age := range []*time.Duration{&k.Verdicts, &k.Outcomes, &k.Calls, &k.DeadLetters} {
		if *age < time.Second {
			r.reject(age, "must be at least 1s")
		}
	}
}

func (b *Breaker) resolve(r *report) {
	positive(r, &b.Window, &b.SlowP95, &b.Cooldown, &b.MaxCooldown)
	positive(r, &b.MinCalls, &b.SuccessThreshold)
	fraction(r, &b.FailureRate, b.FailureRate)
	if b.MaxCooldown < b.Cooldown && r.isSet(&b.MaxCooldown) {
		r.fault(&b.MaxCooldown, "must be at least cooldown, which is %v", b.Cooldown)
	}
	b.MaxCooldown = max(b.MaxCooldown, b.Cooldown)
}

var validTokenName = regexp.MustCompile(`^\PC{1,64}$`)

func (c *Config) resolveTokens(r *report, bearers map[digest]*Secret) {
	c.tokens = map[digest]*Token{}
	for i := range c.Admin.Tokens {
		token := &c.Admin.Tokens[i]
		required(r, &token.Name)
		if !validTokenName.MatchString(token.Name) {
			r.fault(&token.Name, "must be up to 64 printable characters")
		}
		oneOf(r, &token.Role, token.Role, RoleViewer, RoleOperator, RoleAnalyst, RoleAuditor)
		// A list that a template left empty must not open every tenant.
		if r.placeOf(&token.Tenants).named && !token.Confined() {
			r.fault(&token.Tenants, "must name at least one tenant; leave the key out for a token that sees all of them")
		}
		for j, tenant := range token.Tenants {
			if c.Tenants[tenant] == nil {
				r.reject(&token.Tenants[j], "must be one of the config's tenants")
			}
		}
		c.tokens[checkBearer(r, &token.Secret, &token.SecretSHA256, bearers)] = token
	}
}

func (c *Config) resolveAlerts(r *report) {
	seen, ofType := names{}, map[string]int{}
	for i := range c.Alerts {
		alert := &c.Alerts[i]
		required(r, &alert.Type)
		var credential *Secret
		switch alert.Type {
		case AlertSlack:
		case AlertPagerDuty:
			alert.URL, credential = cmp.Or(alert.URL, "https://events.pagerduty.com/v2/enqueue"), &alert.RoutingKey
			required(r, credential)
		case AlertOpsgenie:
			alert.URL, credential = cmp.Or(alert.URL, "https://api.opsgenie.com/v2/alerts"), &alert.APIKey
			required(r, credential)
			r.warn(&alert.Type, "Opsgenie ends on 2027-04-05; for Jira Service Management, set url")
		case AlertWebhook:
			if credential = &alert.Secret; r.isSet(credential) {
				checkWebhookSecret(r, credential)
			}
		default:
			oneOf(r, &alert.Type, alert.Type, AlertSlack, AlertPagerDuty, AlertOpsgenie, AlertWebhook)
			continue
		}
		checkURL(r, &alert.URL)
		for _, secret := range []*Secret{&alert.RoutingKey, &alert.APIKey, &alert.Secret} {
			if secret != credential && r.isSet(secret) {
				r.fault(secret, "is not used by the type %s", alert.Type)
			}
			checkPrintable(r, secret)
		}
		if alert.Name == "" {
			alert.Name = alert.Type
			if ofType[alert.Type]++; ofType[alert.Type] > 1 {
				alert.Name = fmt.Sprintf("%s-%d", alert.Type, ofType[alert.Type])
			}
		}
		seen.add(r, &alert.Name)
	}
}

var e164 = regexp.MustCompile(`^\+[1-9]\d{4,14}$`)

func (v *Voice) resolve(r *report) {
	required(r, &v.Language, &v.Voice, &v.Confirmation, &v.Goodbye, &v.Receipt)
	v.chooseSpeaker(r)
	for _, text := range []*string{&v.BackupNotice, &v.Confirmation, &v.Goodbye, &v.Receipt} {
		if utf8.RuneCountInString(*text) > maxVoiceText {
			r.fault(text, "must be at most %d characters", maxVoiceText)
		}
	}
	between(r, &v.RingTimeout, 5*time.Second, 10*time.Minute)
	positive(r, &v.InputTimeout, &v.EventTimeout)
	v.Breaker.resolve(r)
	eachOneOf(r, v.CountAsFailure, "normal_clearing", "user_busy", "call_rejected", "timeout", "no_answer",
		"not_found", "originator_cancel", "time_limit", "unspecified")
	seen := names{}
	for i := range v.Routes {
		route := &v.Routes[i]
		seen.add(r, &route.Name)
		oneOf(r, &route.Type, route.Type, RouteTelnyx)
		checkBaseURL(r, &route.BaseURL)
		between(r, &route.Timeout, time.Millisecond, 15*time.Second)
		required(r, &route.ConnectionID, &route.From)
		if !e164.MatchString(route.From) {
			r.fault(&route.From, "must be a number in international form: a + and then only digits")
		}
		keys := &route.Credentials
		required(r, &keys.APIKey, &keys.PublicKey)
		checkPrintable(r, &keys.APIKey)
		if key, err := base64.StdEncoding.DecodeString(keys.PublicKey.Reveal()); err != nil || len(key) != ed25519.PublicKeySize {
			r.fault(&keys.PublicKey, "must be the account's Ed25519 public key: 32 bytes in base64")
		}
	}
}
