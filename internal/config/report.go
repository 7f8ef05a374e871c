package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Error lists everything that is wrong with a config, in the file's order.
// It never holds a secret.
type Error struct {
	// File is empty when the config did not come from one.
	File   string
	Faults []Fault
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Faults))
	for i, fault := range e.Faults {
		lines[i] = fault.String()
		if e.File != "" {
			lines[i] = e.File + ": " + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// Fault is one thing that is wrong.
type Fault struct {
	Line int
	// Path names the setting, as in "tenants.acme.keys[0].rate".
	Path    string
	Message string
}

func (f Fault) String() string {
	if f.Path == "" {
		return fmt.Sprintf("line %d: %s", f.Line, f.Message)
	}
	return fmt.Sprintf("line %d: %s: %s", f.Line, f.Path, f.Message)
}

func byLine(faults []Fault) []Fault {
	slices.SortFunc(faults, func(a, b Fault) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Message, b.Message))
	})
	return slices.Compact(faults)
}

// place is where a setting is in the file. One that the file leaves out has
// the line of the section that it would be in.
type place struct {
	parent *place
	path   string
	line   int
	// named is whether the file has the key, even with no value.
	named  bool
	set    bool
	broken bool
	// text is the value as typed, if it is fit to be quoted in a message.
	text string
}

func (p *place) child(key string) *place {
	return &place{parent: p, path: join(p.path, key), line: p.line}
}

func join(path, key string) string {
	if path == "" || strings.HasPrefix(key, "[") {
		return path + key
	}
	return path + "." + key
}

// wordLike matches what may be quoted back to the user.
var wordLike = regexp.MustCompile(`^[\w.-]{1,32}$`)

// entry stands for the value under a key of the map that owner points to.
type entry struct {
	owner any
	key   string
}

// report collects faults. Its methods name a setting by a pointer to the
// field that holds it, or by an [entry].
type report struct {
	places           map[any]*place
	faults, warnings []Fault
}

func (r *report) placeOf(setting any) *place {
	if p, ok := r.places[setting]; ok {
		return p
	}
	// The setting was inherited, so its faults are reported where it was set.
	// Marking this place as broken keeps them from being reported twice.
	return &place{broken: true}
}

// isSet reports whether the file gives the setting in its own place.
func (r *report) isSet(setting any) bool { return r.placeOf(setting).set }

func (r *report) fault(setting any, format string, args ...any) {
	r.faultAt(r.placeOf(setting), format, args...)
}

// faultAt keeps quiet about a setting that is already known to be wrong, or
// is in a section that could not be read.
func (r *report) faultAt(p *place, format string, args ...any) {
	if p.broken || p.parent != nil && p.parent.unread() {
		return
	}
	p.broken = true
	r.faults = append(r.faults, Fault{p.line, p.path, fmt.Sprintf(format, args...)})
}

func (p *place) unread() bool {
	return p.broken && !p.set || p.parent != nil && p.parent.unread()
}

// reject is fault for a value that the message should quote if it safely can.
func (r *report) reject(setting any, format string, args ...any) {
	r.rejectAt(r.placeOf(setting), fmt.Sprintf(format, args...))
}

func (r *report) rejectAt(p *place, why string) {
	if p.text != "" {
		why = fmt.Sprintf("%q is not valid: %s", p.text, why)
	}
	r.faultAt(p, "%s", why)
}

func (r *report) warn(setting any, format string, args ...any) {
	r.warnAt(r.placeOf(setting), format, args...)
}

func (r *report) warnAt(p *place, format string, args ...any) {
	if !p.broken {
		r.warnings = append(r.warnings, Fault{p.line, p.path, fmt.Sprintf(format, args...)})
	}
}
