package breakers

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/alerts/condition"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	// A jump is a share of empty answers more than jumpSlack above the usual one,
	// kept up until the excess sums to jumpAlarm answers. That takes 18 in a
	// row where there were none, and chance alone does not get there.
	jumpSlack = 0.3
	jumpAlarm = 12
	// The usual share is judged from at least jumpWarmUp answers, and about
	// the last jumpMemory.
	jumpWarmUp = 20
	jumpMemory = 2000
	// After a jump has lasted this long, its share is taken as the usual one.
	jumpSettles = 24 * time.Hour
)

// jump is a cumulative-sum test on the share of one key's answers that are
// empty: "no data" in one use, bad requests in the other. It works alike at
// one call a minute and at a thousand a second.
type jump struct {
	Usual  answerCount `json:"usual"`
	Excess float64     `json:"excess,omitempty"`
	// Recent are the answers since Excess was last zero. They join Usual only
	// if they turn out to be no jump.
	Recent answerCount `json:"recent,omitzero"`
	condition.Tracker
}

type answerCount struct {
	Answers float64 `json:"answers"`
	Empty   float64 `json:"empty"`
}

func (t answerCount) share() float64 { return t.Empty / max(t.Answers, 1) }

// see reports whether Firing changed.
func (j *jump) see(now time.Time, empty bool) bool {
	value := 0.0
	if empty {
		value = 1
	}
	j.Recent.Answers++
	j.Recent.Empty += value
	if j.Usual.Answers >= jumpWarmUp {
		j.Excess = min(max(j.Excess+value-j.Usual.share()-jumpSlack, 0), jumpAlarm)
	}
	switch {
	case j.Firing && now.Sub(j.Since) >= jumpSettles:
		*j = jump{Tracker: j.Tracker}
	case j.Firing && j.Excess == 0:
		j.Recent = answerCount{}
	case j.Excess == 0:
		answers := j.Usual.Answers + j.Recent.Answers
		keep := min(1, jumpMemory/answers)
		j.Usual, j.Recent = answerCount{answers * keep, (j.Usual.Empty + j.Recent.Empty) * keep}, answerCount{}
	}
	_, changed := j.Observe(now, j.Excess == jumpAlarm || j.Firing && j.Excess > 0, 0)
	return changed
}

func (j *jump) condition(kind string, key health.Key, summary, meanwhile string) records.Condition {
	if j.Firing {
		summary += fmt.Sprintf(": %.0f%% of late, against %.0f%%", 100*j.Recent.share(), 100*j.Usual.share())
	}
	return records.Condition{
		Key: kind + "/" + key.String(), Firing: j.Firing, Since: j.Since, Provider: key.Provider, Country: key.Country,
		Summary: summary, Meanwhile: meanwhile,
	}
}

func (j *jump) noData(key health.Key) records.Condition {
	return j.condition("no_data", key,
		fmt.Sprintf("%s has no data for many more %s numbers than usual", key.Provider, key.Country),
		"Verdicts for those numbers rest on the other providers.")
}

func (j *jump) badRequests(key health.Key) records.Condition {
	return j.condition("bad_request", key,
		fmt.Sprintf("%s rejects many more requests about %s numbers than usual", key.Provider, key.Country),
		"Verdicts for those numbers rest on the other providers, and miss a swap that only this one can see.")
}
