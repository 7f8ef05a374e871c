package config

import (
	"slices"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/rules"
)

// Rule makes a feature's decision stricter when a condition holds.
type Rule struct {
	Name string `yaml:"name"`
	// When is in CEL, and compiles.
	When     string          `yaml:"when"`
	Decision fusion.Decision `yaml:"decision"`
}

// NoDecision is that of a rule that is only named in the verdict.
const NoDecision fusion.Decision = "none"

// maxRules keeps a plan, which travels with every order, well inside a NATS message.
const maxRules = 100

// checkRules follows the tenants, whose lists and retention the rules depend on.
func (c *Config) checkRules(r *report, types providerTypes) {
	compiled := map[*Rule]*rules.Condition{} // features share the rules that they inherit
	for _, f := range c.Features {
		if len(f.Rules) > maxRules {
			r.fault(&f.Rules, "a feature has at most %d rules", maxRules)
			continue
		}
		seen := names{}
		for i := range f.Rules {
			rule := &f.Rules[i]
			seen.add(r, &rule.Name)
			if _, done := compiled[rule]; !done {
				compiled[rule] = rule.compile(r)
			}
			if condition := compiled[rule]; condition != nil {
				f.checkLists(r, c, rule, condition)
				f.warnOfUnknowns(r, c, types, rule, condition)
			}
		}
	}
}

func (rule *Rule) compile(r *report) *rules.Condition {
	required(r, &rule.When)
	required(r, &rule.Decision)
	oneOf(r, &rule.Decision, rule.Decision, fusion.StepUp, fusion.Hold, fusion.Deny, NoDecision)
	condition, err := rules.Compile(rule.When)
	if err != nil {
		r.fault(&rule.When, "%v", err)
	}
	return condition
}

// users are the tenants with a key that may ask for the feature.
func (f *Feature) users(c *Config) (tenants []*Tenant) {
	for _, t := range c.Tenants {
		if slices.ContainsFunc(t.Keys, func(k *Key) bool { return len(k.Features) == 0 || slices.Contains(k.Features, f.Name) }) {
			tenants = append(tenants, t)
		}
	}
	return tenants
}

func (f *Feature) checkLists(r *report, c *Config, rule *Rule, condition *rules.Condition) {
	for _, list := range condition.Lists {
		if !slices.ContainsFunc(sortedKeys(c.Tenants), func(name string) bool { return c.Tenants[name].Lists[list] != nil }) {
			r.fault(&rule.When, "no tenant has a list named %q", list)
		}
		for _, t := range f.users(c) {
			if t.Lists[list] == nil {
				r.warn(&rule.When, "tenant %s has no list named %q, so none of its numbers is on it", t.Name, list)
			}
		}
	}
}

// warnOfUnknowns catches a rule that reads what the feature never learns.
func (f *Feature) warnOfUnknowns(r *report, c *Config, types providerTypes, rule *Rule, condition *rules.Condition) {
	if asked, _ := f.sees(c, types); condition.Reads.Facts&^asked != 0 {
		r.warn(&rule.When, "reads %s, which no provider of feature %s can see, so the rule is undecided wherever that matters", condition.Reads.Facts&^asked, f.Name)
	}
	for _, count := range condition.Needs.Counts {
		for _, t := range f.users(c) {
			if kept := c.RetentionOf(t.Name); count.Window > kept {
				r.warn(&rule.When, "counts over %v, but the verdicts of tenant %s are kept for only %v; raise its retention", count.Window, t.Name, kept)
			}
		}
	}
}
