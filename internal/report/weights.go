package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/config"
)

const (
	// MinSamples is the fewest cases of fraud, and of genuine use, from which a
	// provider is judged.
	MinSamples = 30
	// minSkill keeps a provider in use: at weight 0 it would never be asked, and
	// nobody would learn that it had improved.
	minSkill = 0.05
	// minDifference is how far a carrier's weights must be from its country's to
	// deserve their own lines of config.
	minDifference = 0.05
)

// Weights is how well each provider foretold what tenants later reported.
type Weights struct {
	// Samples counts the verifications with both a verdict and feedback, and
	// Unmatched those with only feedback.
	Samples   int         `json:"samples"`
	Unmatched int         `json:"unmatched"`
	Rows      []*Accuracy `json:"rows"`
	Notes     []string    `json:"notes"`
	// Config is the suggested weights as YAML, or empty.
	Config string `json:"config"`
}

// Accuracy is one provider's record in a country, or with one carrier there.
type Accuracy struct {
	Country  string `json:"country"`
	Carrier  string `json:"carrier,omitempty"`
	Provider string `json:"provider"`
	Samples  int    `json:"samples"`
	// Caught is those of Fraud, and FalseAlarms those of Genuine, for which the
	// provider itself reported something bad.
	Fraud       int `json:"fraud"`
	Caught      int `json:"caught"`
	Genuine     int `json:"genuine"`
	FalseAlarms int `json:"false_alarms"`
	// Accuracy is the share of Samples in which it was right.
	Accuracy float64 `json:"accuracy"`
	// Weight is the one in force. Note says why there is no Suggested.
	Weight    float64 `json:"weight"`
	Suggested float64 `json:"suggested,omitempty"`
	Note      string  `json:"note,omitempty"`
}

func (a *Accuracy) count(fraud, alarm bool) {
	cases, alarms := &a.Genuine, &a.FalseAlarms
	if fraud {
		cases, alarms = &a.Fraud, &a.Caught
	}
	a.Samples++
	*cases++
	if alarm {
		*alarms++
	}
	a.Accuracy = float64(a.Caught+a.Genuine-a.FalseAlarms) / float64(a.Samples)
}

// skill is Youden's J, with its standard error. Accuracy would not do: where
// fraud is rare, a provider that never reports anything is nearly always right.
func (a *Accuracy) skill() (j, standardError float64) {
	// Two cases are added to each rate (Agresti and Caffo), or one of 0 or 1 would look certain.
	variance := func(hits, of int) float64 {
		p := float64(hits+1) / float64(of+2)
		return p * (1 - p) / float64(of+2)
	}
	j = float64(a.Caught)/float64(a.Fraud) - float64(a.FalseAlarms)/float64(a.Genuine)
	return j, math.Sqrt(variance(a.Caught, a.Fraud) + variance(a.FalseAlarms, a.Genuine))
}

// market is a country, or one carrier in it.
type market struct{ country, carrier string }

// NewWeights judges the providers by the verdicts of q's range, countries and
// tenants. It changes nothing.
func NewWeights(ctx context.Context, log *audit.Log, q Query, cfg *config.Config, minSamples int) (Weights, error) {
	ws := Weights{Rows: []*Accuracy{}}
	markets := map[market]map[string]*Accuracy{}
	count := func(m market, a answer, fraud bool) {
		if markets[m] == nil {
			markets[m] = map[string]*Accuracy{}
		}
		if markets[m][a.provider] == nil {
			markets[m][a.provider] = &Accuracy{Country: m.country, Carrier: m.carrier, Provider: a.provider, Weight: weightOf(cfg, a.provider, m)}
		}
		markets[m][a.provider].count(fraud, a.alarm)
	}
	err := eachSample(ctx, log, q, func(s *sample) {
		if s.decidedAt.IsZero() {
			ws.Unmatched++
			return
		}
		if !q.matchesCountry(s.country) || !q.To.IsZero() && !s.decidedAt.Before(q.To) {
			return
		}
		ws.Samples++
		for _, a := range s.answers {
			count(market{country: s.country}, a, s.outcome == "fraud")
			if s.carrier != "" {
				count(market{s.country, s.carrier}, a, s.outcome == "fraud")
			}
		}
	})
	if err != nil {
		return Weights{}, err
	}

	var fragment configFragment
	for _, m := range slices.SortedFunc(maps.Keys(markets), func(a, b market) int {
		return cmp.Or(cmp.Compare(a.country, b.country), cmp.Compare(a.carrier, b.carrier))
	}) {
		rows := slices.SortedFunc(maps.Values(markets[m]), func(a, b *Accuracy) int { return cmp.Compare(a.Provider, b.Provider) })
		ws.Rows = append(ws.Rows, rows...)
		judged := suggest(rows, minSamples)
		if m.carrier == "" || differs(cfg, judged, markets[market{country: m.country}]) {
			fragment.add(judged)
		}
	}
	ws.Config, err = fragment.text()
	ws.Notes = ws.notes(cfg, minSamples)
	return ws, err
}

func weightOf(cfg *config.Config, provider string, m market) float64 {
	p := cfg.Providers[provider]
	if p == nil {
		return 0
	}
	weight, byCarrier := p.WeightsFor(m.country)
	if own, set := byCarrier[m.carrier]; set {
		return own
	}
	return weight
}

// suggest shares out, by skill, the weight that the providers with enough data
// have now, and returns them. The others keep theirs.
func suggest(rows []*Accuracy, minSamples int) (judged []*Accuracy) {
	var weight, skill float64
	var beatsChance bool
	for _, a := range rows {
		switch {
		case a.Weight == 0:
			a.Note = "not in use"
		case a.Fraud < minSamples || a.Genuine < minSamples:
			a.Note = "too little data"
		default:
			j, standardError := a.skill()
			weight, skill, beatsChance = weight+a.Weight, skill+max(j, minSkill), beatsChance || j > 2*standardError
			judged = append(judged, a)
		}
	}
	for _, a := range judged {
		switch j, _ := a.skill(); {
		case len(judged) < 2:
			a.Note = "none to compare with"
		case !beatsChance:
			a.Note = "none beats chance"
		default:
			a.Suggested = max(math.Round(100*weight*max(j, minSkill)/skill)/100, 0.01)
		}
	}
	return slices.DeleteFunc(judged, func(a *Accuracy) bool { return a.Suggested == 0 })
}

// differs reports whether a carrier's suggestion is far from the weights that
// it would otherwise have, once its country's suggestion is taken.
func differs(cfg *config.Config, carrier []*Accuracy, country map[string]*Accuracy) bool {
	return slices.ContainsFunc(carrier, func(a *Accuracy) bool {
		otherwise := a.Weight
		if _, byCarrier := cfg.Providers[a.Provider].WeightsFor(a.Country); byCarrier[a.Carrier] == 0 {
			otherwise = cmp.Or(country[a.Provider].Suggested, a.Weight)
		}
		return math.Abs(a.Suggested-otherwise) >= minDifference
	})
}

func (ws Weights) notes(cfg *config.Config, minSamples int) []string {
	notes := []string{}
	var partial []string
	for _, name := range slices.Sorted(maps.Keys(cfg.Features)) {
		if cfg.Features[name].Audit != config.AuditAll {
			partial = append(partial, name)
		}
	}
	if len(partial) > 0 {
		notes = append(notes, "Features without `audit: all` leave plain allows out of the log, which hides the fraud that every provider missed: "+strings.Join(partial, ", ")+".")
	}
	if ws.Unmatched > 0 {
		notes = append(notes, fmt.Sprintf("%d ids have feedback and no verdict in this part of the log.", ws.Unmatched))
	}
	if ws.Config == "" {
		notes = append(notes, fmt.Sprintf("No suggestion: that takes two providers in one country with %d cases each of fraud and of genuine use, one of them better than chance.", minSamples))
	}
	return notes
}

// configFragment is the part of a config file that holds weights.
type configFragment struct {
	Providers map[string]*weightNode `yaml:"providers"`
}

type weightNode struct {
	Weight    float64                `yaml:"weight,omitempty"`
	Countries map[string]*weightNode `yaml:"countries,omitempty"`
	Carriers  map[string]*weightNode `yaml:"carriers,omitempty"`
}

func child(nodes *map[string]*weightNode, name string) *weightNode {
	if *nodes == nil {
		*nodes = map[string]*weightNode{}
	}
	if (*nodes)[name] == nil {
		(*nodes)[name] = &weightNode{}
	}
	return (*nodes)[name]
}

func (f *configFragment) add(rows []*Accuracy) {
	for _, a := range rows {
		node := child(&child(&f.Providers, a.Provider).Countries, a.Country)
		if a.Carrier != "" {
			node = child(&node.Carriers, a.Carrier)
		}
		node.Weight = a.Suggested
	}
}

func (f *configFragment) text() (string, error) {
	if f.Providers == nil {
		return "", nil
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(f), encoder.Close())
	return out.String(), err
}
