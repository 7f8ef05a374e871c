package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/records"
)

const clock = "2006-01-02 15:04:05Z"

func describeTransition(t records.Transition) string {
	text := fmt.Sprintf("%s -> %s: %s", t.From, t.To, t.Why())
	if t.From == health.Closed && t.Calls > 0 {
		text += fmt.Sprintf("; P95 %s, %d verifications active", millis(t.P95MS), t.Active)
	}
	if t.CooldownMS != nil && *t.CooldownMS > 0 {
		text += "; cooldown " + millis(*t.CooldownMS)
	}
	return text
}

func describeProbe(p records.Probe) string {
	text := "probe " + string(p.Result)
	if p.LatencyMS > 0 {
		text += " in " + millis(p.LatencyMS)
	}
	if p.Result == health.ProbeGood {
		text += fmt.Sprintf(" (%d of %d)", p.Successes, p.Needed)
	} else if p.Detail != "" {
		text += " (" + p.Detail + ")"
	}
	return text
}

func millis(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	if d >= time.Minute {
		d = d.Round(time.Second)
	}
	return d.String()
}

// printable keeps what people typed from moving the cursor or faking a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text)
}

func (v Verdicts) String() string {
	held := ""
	if v.HeldThenDenied > 0 {
		held = fmt.Sprintf(" (%d of them denied later)", v.HeldThenDenied)
	}
	text := fmt.Sprintf("%d degraded: %d allowed, %d stepped up, %d held%s, %d denied", v.Degraded, v.Allowed, v.SteppedUp, v.Held, held, v.Denied)
	if v.Overturned > 0 {
		text += fmt.Sprintf("; %d allowed and then overturned by a veto", v.Overturned)
	}
	return text
}

// WriteText writes the timeline for a terminal.
func (t Timeline) WriteText(w io.Writer) error {
	var out strings.Builder
	for _, i := range t.Incidents {
		i.writeText(&out)
	}
	if len(t.Incidents) == 0 {
		out.WriteString("No breaker was open in this range.\n")
	}
	for _, o := range t.SwapOutages {
		fmt.Fprintf(&out, "%s  no swap check in %s for %s; %d allowed, %d not\n",
			o.Since.UTC().Format(clock), o.Country, millis(o.Until.Sub(o.Since).Milliseconds()), o.Allowed, o.NotAllowed)
	}
	for _, u := range t.Unheard {
		fmt.Fprintf(&out, "%s  %d ended with %s unheard in %s, within %s\n", u.From.UTC().Format(clock), u.Count, u.Provider, u.Country, u.To.Sub(u.From))
	}
	for _, s := range t.Shedding {
		var shed []string
		for _, class := range slices.Sorted(maps.Keys(s.Shed)) {
			shed = append(shed, fmt.Sprintf("%s %d", class, s.Shed[class]))
		}
		fmt.Fprintf(&out, "%s  overload at %s for %s; shed %s\n", s.Since.UTC().Format(clock), s.Process, millis(s.DurationMS), strings.Join(shed, ", "))
	}
	for _, e := range t.Erasures {
		fmt.Fprintf(&out, "%s  %s erased a person of %s; verifications: %d\n", e.At.UTC().Format(clock), printable(e.By), e.Tenant, e.Erased)
	}
	for _, g := range t.Gaps {
		missing := "records may be"
		if g.Missing > 0 {
			missing = fmt.Sprint(g.Missing)
		}
		fmt.Fprintf(&out, "%s  GAP in the log at record %d (%s): %s missing\n", g.At.UTC().Format(clock), g.Index, g.Cause, missing)
	}
	fmt.Fprintf(&out, "Verdicts in the whole range: %s\n", t.Verdicts)
	_, err := io.WriteString(w, out.String())
	return err
}

func (i *Incident) writeText(out *strings.Builder) {
	where, length := i.Country, millis(i.DurationMS)
	if where == anyCountry {
		where = "(all countries)"
	}
	if i.BeganEarlier {
		length = "more than " + length
	}
	if i.ClosedAt.IsZero() {
		length += ", and not yet closed"
	}
	if i.Drill {
		length += " (a drill)"
	}
	fmt.Fprintf(out, "%s %s: open for %s: %s\n", i.Provider, where, length, printable(i.Why))
	for _, e := range i.Events {
		fmt.Fprintf(out, "  %s  %s\n", e.At.UTC().Format(clock), printable(e.Summary))
	}
	fmt.Fprintf(out, "  Verdicts: %s\n\n", i.Verdicts)
}

// WriteText writes the weights for a terminal. All but the suggestion is a
// YAML comment, so the whole output reads as config.
func (ws Weights) WriteText(w io.Writer) error {
	var out strings.Builder
	fmt.Fprintf(&out, "# %d verifications have feedback and a verdict in the log.\n", ws.Samples)
	if len(ws.Rows) > 0 {
		table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "#\n# COUNTRY\tCARRIER\tPROVIDER\tSAMPLES\tFRAUD CAUGHT\tFALSE ALARMS\tACCURACY\tWEIGHT\tSUGGESTED")
		for _, r := range ws.Rows {
			suggested := r.Note
			if r.Suggested > 0 {
				suggested = fmt.Sprint(r.Suggested)
			}
			fmt.Fprintf(table, "# %s\t%s\t%s\t%d\t%d of %d\t%d of %d\t%.1f%%\t%v\t%s\n", r.Country, cmp.Or(printable(r.Carrier), "all"), r.Provider,
				r.Samples, r.Caught, r.Fraud, r.FalseAlarms, r.Genuine, 100*r.Accuracy, r.Weight, suggested)
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	out.WriteString("#\n")
	for _, note := range ws.Notes {
		out.WriteString("# " + note + "\n")
	}
	if ws.Config != "" {
		out.WriteString("# Nothing has been changed. To take these weights, merge them into the config and reload it.\n" + ws.Config)
	}
	_, err := io.WriteString(w, out.String())
	return err
}
