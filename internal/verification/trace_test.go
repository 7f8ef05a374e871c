package verification_test

import (
	"fmt"
	"strings"

	"github.com/fuseline/fuseline/internal/verification"
)

// log adds a line to the trace, which names the run if there is one.
func (l *life) log(r *run, format string, args ...any) {
	if l.trace == nil {
		return
	}
	var who string
	switch {
	case r == nil:
	case r.number == 0:
		who = "operator: "
	case r.job == nil:
		who = fmt.Sprintf("order#%d: ", r.number)
	case r.job.hold:
		who = fmt.Sprintf("hold#%d: ", r.number)
	default:
		who = fmt.Sprintf("follow-up#%d: ", r.number)
	}
	fmt.Fprintf(l.trace, "%-10v %s%s\n", l.now.at, who, fmt.Sprintf(format, args...))
}

func (l *life) logCommand(r *run, command verification.Command) {
	if l.trace == nil {
		return
	}
	switch c := command.(type) {
	case verification.Ask:
		if c.SwapWindow == l.plan.SwapWindow {
			l.log(r, "ask %s", c.Provider)
		} else {
			l.log(r, "ask %s about the last %v", c.Provider, c.SwapWindow)
		}
	case verification.Revise:
		if c.Hold != nil && r.standing == nil {
			l.log(r, "store the hold of revision %d", c.Next.Revision)
		}
	case verification.Announce:
		l.log(r, "announce revision %d%s%s", c.Revision.Revision, when(c.Overturns, ", which overturns an allow"), when(c.EndsHold, ", which ends a hold"))
	case verification.Revoke:
		l.log(r, "revoke the number")
	case verification.CountSwapCheck:
		if !c.Checked {
			l.log(r, "count a verdict with no swap check%s", when(c.Allowed, ", allowed"))
		}
	case verification.FollowUp:
		l.log(r, "store a follow-up for %s", strings.Join(c.Unheard, ", "))
	case verification.ReportUnheard:
		l.log(r, "report as unheard: %s", strings.Join(c.Providers, ", "))
	case verification.Done:
		if c.Job == nil && (r.job == nil || !r.job.superseded) {
			l.log(r, "ends")
		}
	}
}

func (l *life) logAnswer(c *call) {
	if l.trace == nil {
		return
	}
	var said []string
	if c.bad != 0 {
		said = append(said, "finds "+c.bad.String())
	} else if c.known != 0 {
		said = append(said, "finds nothing bad")
	}
	switch {
	case c.event.WindowTooLong:
		said = append(said, "rejects the window")
	case c.tooShort:
		said = append(said, "did not look far enough back")
	case c.event.Reason != "" && c.known != 0:
		said = append(said, fmt.Sprintf("%s for %v", c.event.Reason, c.outage|c.refused))
	case c.event.Reason != "":
		said = append(said, string(c.event.Reason)+when(c.event.Probe, " (a probe)"))
	}
	l.log(c.run, "  %s: %s", c.name, strings.Join(said, "; "))
}

func (l *life) logShown(r *run) {
	if l.trace != nil && r.shown != nil {
		l.log(r, "show the operator %d answers%s", len(r.shown.Signals), when(len(r.shown.Unheard) > 0, ", unheard: "+strings.Join(r.shown.Unheard, ", ")))
	}
}

func describe(r *verification.Revision) string {
	text := fmt.Sprintf("revision %d (%s): %s, %s%s", r.Revision, r.Cause, r.Decision, r.Status, when(!r.Final, ", not final"))
	list := func(name string, items []string) {
		text += when(len(items) > 0, fmt.Sprintf(" %s=%s", name, strings.Join(items, ",")))
	}
	list("findings", r.Findings)
	list("unknown", r.Unknown)
	list("unheard", r.Unheard)
	list("rules", r.Rules)
	list("undecided", r.UndecidedRules)
	for _, s := range r.Signals {
		if s.Reason == string(verification.ReasonNotNeeded) {
			text += fmt.Sprintf(" %s=%s", s.Provider, s.Reason)
		}
		if s.Source != verification.SourceLive && s.Source != verification.SourceNone {
			text += fmt.Sprintf(" %s=%s", s.Provider, s.Source)
		}
	}
	return text
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// String is for the replay of a seed.
func (w *world) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%+v\ndeadline=%v follow_up=%v swap_age=%v request=%+v\n", w.plan, w.deadline, w.followUp(), w.swapAge, w.request)
	for _, p := range w.providers {
		fmt.Fprintf(&b, "provider %s weight=%v%s%s sees=%v bad=%v swaps=%s", p.name, p.weight,
			when(p.zeroForCarrier, " carrier-weight=0"), when(p.namesCarrier, " names-carrier"), p.sees, p.bad, p.swaps)
		b.WriteString(when(p.stage > 0, fmt.Sprint(" stage=", p.stage)))
		if p.fallback != nil {
			b.WriteString(" fallback=" + p.fallback.name)
		}
		b.WriteString(when(p.reloadAt != never, fmt.Sprintf(" is %q from %v", p.newName, p.reloadAt)) + "\n")
		for _, spells := range [][]spell{p.cached, p.spells} {
			for _, s := range spells {
				fmt.Fprintf(&b, "  from %v %s part=%v seat-wait=%v latency=%v\n", s.from, s.behaviour, s.part, s.seatWait, s.latency)
			}
		}
	}
	return b.String()
}
