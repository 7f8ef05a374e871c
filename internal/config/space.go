package config

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"unicode/utf8"
)

// oddSpace matches a line up to a character that looks like a space and is not
// one to YAML: in the indentation, or after a dash or a key's colon.
var oddSpace = regexp.MustCompile(`^ *(\t)|^[ -]*(?:[\w-]+:)?([^ \PZ]|[\x{200b}\x{2060}])`)

// spaceFault names the odd space on a line, if there is one.
func spaceFault(line []byte, number int) (Fault, bool) {
	m := oddSpace.FindSubmatch(line)
	switch {
	case m == nil:
		return Fault{}, false
	case m[1] != nil:
		return Fault{Line: number, Message: "this line is indented with a tab; YAML takes only spaces"}, true
	}
	name := "an unusual space"
	r, _ := utf8.DecodeRune(m[2])
	if r == '\u00a0' || r == '\u202f' {
		name = "a no-break space"
	}
	return Fault{Line: number, Message: fmt.Sprintf("this line has %s (%U) where YAML takes only a plain one; type it again", name, r)}, true
}

// blameSpace replaces a syntax fault with the first odd space. The parser notices
// one late, or points to where its section began. They are legal in places, so
// one is to blame only if the fault changes once the lines that have one are gone.
func blameSpace(text []byte, fault Fault) Fault {
	var first *Fault
	lines := bytes.Split(text, []byte("\n"))
	for i, line := range lines {
		if odd, ok := spaceFault(line, i+1); ok {
			first, lines[i] = cmp.Or(first, &odd), nil
		}
	}
	if first == nil {
		return fault
	}
	if _, still := parseYAML(bytes.Join(lines, []byte("\n"))); still != nil && *still == fault {
		return fault
	}
	return *first
}

// nameSpaces rewords the faults on lines with an odd space, which the parser
// took for the start of a key or a part of a value.
func nameSpaces(text []byte, faults []Fault) {
	lines := bytes.Split(text, []byte("\n"))
	for i, fault := range faults {
		if fault.Line < 1 || fault.Line > len(lines) {
			continue
		}
		line := lines[fault.Line-1]
		if odd, ok := spaceFault(line, fault.Line); ok && !bytes.Contains(line, []byte("\t")) {
			faults[i] = odd
		}
	}
}
