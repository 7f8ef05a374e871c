package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// report gathers what each run of a case measured, and prints the medians.
type report struct {
	label    string
	current  []*line   // of the run in progress
	finished [][]*line // of each run before it

	met            int
	missed, faults []string
}

// line is a line of output. Its figures are replaced by their medians, and its
// other arguments tell it from the case's other lines.
type line struct {
	what string // with a target, the name of got
	got  any
	want target

	format string
	args   []any
}

// judge records a figure that has a target.
func (r *report) judge(what string, got any, want target) *line {
	l := &line{what: what, got: got, want: want}
	r.current = append(r.current, l)
	return l
}

// beside adds figures that help to read the one that is judged.
func (l *line) beside(format string, args ...any) { l.format, l.args = format, args }

// note records figures that have no target.
func (r *report) note(format string, args ...any) {
	r.current = append(r.current, &line{format: format, args: args})
}

func (r *report) fault(err error) {
	fmt.Println("FAILED ", err)
	r.faults = append(r.faults, r.label+": "+err.Error())
}

func (r *report) beginCase(label string) {
	r.label, r.current, r.finished = label, nil, nil
	fmt.Printf("\n## %s\n", label)
}

func (r *report) endRun() { r.current, r.finished = nil, append(r.finished, r.current) }

func (r *report) endCase(judged bool) {
	for _, runs := range matchLines(r.finished) {
		l, word := runs[0], ""
		text, met := summary(runs)
		switch {
		case l.what == "":
		case !judged:
			word = "smoke"
		case met:
			word = "met"
			r.met++
		default:
			word = "MISSED"
			r.missed = append(r.missed, r.label+": "+text)
		}
		if len(runs) < len(r.finished) {
			text += fmt.Sprintf(" (in %d of %d runs)", len(runs), len(r.finished))
		}
		fmt.Printf("%-7s %s\n", word, text)
	}
}

// matchLines groups each line with the same line of the other runs.
func matchLines(runs [][]*line) (groups [][]*line) {
	place := map[string]int{}
	for _, lines := range runs {
		seen := map[string]int{}
		for _, l := range lines {
			words := slices.DeleteFunc(slices.Clone(l.args), func(arg any) bool {
				_, isFigure := valueOf(arg)
				return isFigure
			})
			key := fmt.Sprintln(l.what, l.format, words)
			seen[key]++
			key = fmt.Sprint(key, seen[key])
			if _, known := place[key]; !known {
				place[key], groups = len(groups), append(groups, nil)
			}
			groups[place[key]] = append(groups[place[key]], l)
		}
	}
	return groups
}

// summary writes a line with the median of each figure, and says whether that meets its target.
func summary(runs []*line) (text string, met bool) {
	across := func(of func(*line) any) (figures []any) {
		for _, l := range runs {
			figures = append(figures, of(l))
		}
		return figures
	}
	first := runs[0]
	args := make([]any, len(first.args))
	for i := range args {
		args[i] = median(across(func(l *line) any { return l.args[i] }), target{})
	}
	rest := fmt.Sprintf(first.format, args...)
	if first.what == "" {
		return rest, false
	}
	all := across(func(l *line) any { return l.got })
	got := median(all, first.want)
	text = fmt.Sprintf("%s: %v (target: %s %v)", first.what, got, first.want.words, first.want.bound)
	if rest != "" {
		text += "; " + rest
	}
	if len(runs) > 1 {
		text += fmt.Sprintf("; runs %v", all)
	}
	return text, first.want.metBy(got)
}

func (r *report) summarise(took time.Duration) error {
	fmt.Printf("\n%d targets met, %d missed and %d faults, in %s.\n", r.met, len(r.missed), len(r.faults), took.Round(time.Second))
	if problems := slices.Concat(r.missed, r.faults); len(problems) > 0 {
		return errors.New(strings.Join(problems, "\n"))
	}
	return nil
}
