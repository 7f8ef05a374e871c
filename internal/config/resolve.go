package config

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/lanes"
)

const maxReplicas = 5 // JetStream's own limit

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
