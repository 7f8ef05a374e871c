package config

import (
	"slices"
	"strings"

	"github.com/nyaruka/phonenumbers"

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
		return nil
	}
	for _, literal := range condition.Literals {
		if advice, mistake := literalMistake(literal); mistake {
			r.warn(&rule.When, "%v", literal.Fault(literal.Variable+" never has this value; "+advice))
		}
	}
	return condition
}

// LineTypes are the values of a verdict's line_type.
var LineTypes = []string{"mobile", "landline", "voip", "toll_free", "premium", "pager", "other"}

func literalMistake(l rules.Literal) (advice string, mistake bool) {
	switch {
	case l.Variable == rules.VarCarrier:
		return "it is the network's MCC and MNC, such as '23415'", !networkCode.MatchString(l.Text)
	case l.Variable == rules.VarLineType:
		return "it is one of " + strings.Join(LineTypes, ", "), !slices.Contains(LineTypes, l.Text)
	case l.Text == SandboxCountry, l.Text == phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY:
		return "", false
	default:
		return countryMistake(l.Text)
	}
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
	for _, t := range f.users(c) {
		kept := c.RetentionOf(t.Name)
		for _, count := range condition.Needs.Counts {
			if count.Window > kept {
				r.warn(&rule.When, "counts over %v, but the verdicts of tenant %s are kept for only %v; raise its retention", count.Window, t.Name, kept)
			}
		}
		if condition.Needs.ReportedFraud && kept <= day { // most fraud is reported later than that
			r.warn(&rule.When, "a report of fraud counts only while its verdict is kept, which for tenant %s is %v; raise its retention", t.Name, kept)
		}
	}
}
