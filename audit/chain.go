package audit

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// chain follows an export's records. The tree decides whether they are sound;
// their indexes and links serve to name the first that is not.
type chain struct {
	lines, gaps int64
	first, last link
	hash        tlog.Hash // of the last line
	tree        run
	keepAt      int64
	kept        run // tree, when it reached keepAt
	tenants     tenantLinks

	fault *Fault
	// unsure is set while a broken link could be the fault of either record.
	// The next link settles it.
	unsure bool
}

const changed = "it was changed"

// readLines hands every line but the last to use, and returns that one.
func readLines(export io.Reader, use func([]byte) error) (last []byte, _ error) {
	lines := bufio.NewScanner(export)
	lines.Buffer(make([]byte, chunkSize), maxLine)
	for started := false; lines.Scan(); started = true {
		if started {
			if err := use(last); err != nil {
				return nil, err
			}
		}
		last = append(last[:0], lines.Bytes()...)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, faultf("the file has a line longer than any record")
	}
	return last, lines.Err()
}

func (c *chain) add(line []byte) {
	if c.fault != nil && !c.unsure {
		return
	}
	place, err := parseLink(line)
	if c.fault != nil {
		c.settle(err == nil && place.index == c.last.index+1 && place.prev != c.hash)
		return
	}
	c.lines++
	if isGap(line) {
		c.gaps++
	}
	want := c.last.index + 1
	switch {
	case err != nil && c.lines == 1:
		c.fault = &Fault{Line: 1, Index: -1, Reason: "this line is not a record"}
	case err != nil:
		c.fault = &Fault{Line: c.lines, Index: want, Reason: "this line is not a record"}
	case c.lines == 1:
		c.first = place
	case place.index != want:
		c.fault = misplaced(c.lines, want, place.index)
	case place.prev != c.hash:
		c.fault, c.unsure = &Fault{Line: c.lines - 1, Index: c.last.index, Reason: changed}, true
	case place.time.Before(c.last.time):
		c.fault = &Fault{Line: c.lines, Index: want, Reason: "its time is before that of the record above"}
	}
	if place.ofTenant {
		c.tenants.follow(tenantOf(line), place, c.lines, c.first.index)
	}
	c.last, c.hash = place, tlog.RecordHash(line)
	c.tree.push(subtree{start: place.index, hash: c.hash}, nil)
	if place.index+1 == c.keepAt {
		c.kept = slices.Clone(c.tree)
	}
}

// settle moves the blame for a broken link to the later record if the link
// after it is broken too, since then it was the link itself that changed.
func (c *chain) settle(nextBroken bool) {
	if c.unsure && nextBroken {
		c.fault = &Fault{Line: c.lines, Index: c.last.index, Reason: changed}
	}
	c.unsure = false
}

func misplaced(line, want, found int64) *Fault {
	return &Fault{Line: line, Index: want, Reason: fmt.Sprintf("it is missing or out of order: this line holds record %d", found)}
}

// finish compares the chain with the signed range, and returns its first fault.
func (c *chain) finish(s statement, prev tlog.Hash) *Fault {
	c.settle(c.last.index+1 == s.end && prev != c.hash)
	count := s.end - s.first
	switch {
	case c.fault != nil && c.fault.Index < 0:
		c.fault.Index = s.first
		return c.fault
	case c.lines > 0 && c.first.index != s.first:
		return misplaced(1, s.first, c.first.index)
	case c.lines > count && (c.fault == nil || c.fault.Line > count):
		return &Fault{Line: count + 1, Index: s.end, Reason: "it was added after the signed range"}
	case c.fault != nil:
		return c.fault
	case c.lines < count:
		return &Fault{Line: c.lines + 1, Index: s.first + c.lines, Reason: fmt.Sprintf("it is missing: the export has %d of its %d records", c.lines, count)}
	case prev != c.hash:
		return &Fault{Line: c.lines, Index: s.end - 1, Reason: changed}
	}
	return nil
}

// blame adds what the chain knows to a fault in the last line.
func (c *chain) blame(fault *Fault, last []byte) *Fault {
	if place, err := parseLink(last); err == nil && c.fault == nil {
		fault.Line, fault.Index = c.lines+2, place.index+1
	}
	return fault
}
