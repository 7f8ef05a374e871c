package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// Report is what an export has been shown to hold.
type Report struct {
	// Head is the signed tree, and SignedAt when the log says that it signed it.
	Head     Head
	SignedAt time.Time
	// First is the index of the first record, and Count their number.
	First, Count int64
	// From and To are the time range, of which the tree holds no other record.
	// A zero time is no limit.
	From, To time.Time
	// Gaps counts the "audit.gap" records that bear on the range: those in it,
	// and the next record if it is a gap that began before the range ended.
	// What they stand for was lost before it reached the log.
	Gaps int64

	// Tenant is set if the export holds only that tenant's records, which are
	// then not consecutive. What From and To say holds for those alone.
	Tenant string
	// UnlinkedUntil is set if the range of a tenant's export reaches back to
	// before the log linked tenants. Up to that time, the records are in the
	// tree, but some could have been left out.
	UnlinkedUntil time.Time
	// HasNextRecord is set if a tenant's export shows that tenant's next record
	// after the range. Without one, only the signature says that none is missing
	// at the end, and a later export of the range may hold more.
	HasNextRecord bool

	// VerificationID is set for a receipt. Its records are in the tree, and are about
	// that verification or are policy. It does not show that there are no others.
	VerificationID string
	// Revisions counts those of the verdict in a receipt.
	Revisions int64
	// MissingPolicy names the sections of policy that a receipt's records were made
	// under and that it lacks, with commas between. It is text so that a Report stays comparable.
	MissingPolicy string
}

// Fault is why an export failed verification.
type Fault struct {
	// Line counts from 1, and is 0 if no one line is to blame.
	Line int64
	// Index is the first bad record's, or -1 if that is not known.
	Index  int64
	Reason string
}

func (f *Fault) Error() string {
	switch {
	case f.Index >= 0:
		return fmt.Sprintf("record %d (line %d): %s", f.Index, f.Line, f.Reason)
	case f.Line > 0:
		return fmt.Sprintf("line %d: %s", f.Line, f.Reason)
	default:
		return f.Reason
	}
}

func faultf(format string, args ...any) *Fault {
	return &Fault{Index: -1, Reason: fmt.Sprintf(format, args...)}
}

// ErrNotKey reports text that was given as a log's public key and is none.
var ErrNotKey = errors.New("not an audit log's public key")

// Verify checks an export against the log's public key, in one pass and in
// constant memory: each record is in the signed tree, and none of the range is
// missing. [Report] says what holds of one tenant's export, and of a receipt.
// Given a checkpoint saved earlier, it also checks that the log has only grown
// since. If the export fails, the error is a [*Fault].
func Verify(export io.Reader, key string, checkpoint []byte) (Report, error) {
	return verify(export, key, checkpoint, nil)
}

// verify also hands each record to seen, if set, before the proof is checked.
func verify(export io.Reader, key string, checkpoint []byte, seen func(line []byte, at time.Time) error) (Report, error) {
	verifier, err := note.NewVerifier(strings.TrimSpace(key))
	if err != nil {
		return Report{}, ErrNotKey
	}
	var earlier statement
	if checkpoint != nil {
		if earlier, err = openStatement(tidyNote(checkpoint), verifier); err != nil {
			return Report{}, faultf("the saved checkpoint is refused: %v", err)
		}
	}
	c := chain{keepAt: earlier.size}
	var selected selectionCheck
	last, err := readLines(export, func(line []byte) error {
		if c.lines == 0 && (selected.lines > 0 || hasProof(line)) {
			selected.add(line)
			return nil
		}
		if c.add(line); c.fault == nil && seen != nil {
			return seen(line, c.last.time)
		}
		return nil
	})
	if err != nil {
		return Report{}, err
	}
	t, s, fault := openTrailer(last, verifier)
	switch {
	case fault != nil:
		return Report{}, c.blame(fault, last)
	case s.tenant != "" && c.lines > 0:
		return Report{}, &Fault{Line: 1, Index: -1, Reason: noProofInLine}
	case s.tenant != "":
		return selected.finish(s, t, earlier, checkpoint != nil)
	case selected.lines > 0:
		return Report{}, &Fault{Line: 1, Index: s.first, Reason: changed}
	}
	if fault := c.finish(s, t.Prev); fault != nil {
		return Report{}, fault
	}
	left, fault := checkRange(&c, s, t)
	if fault == nil {
		fault = cmp.Or(c.tenants.fault, checkSince(s, t.Since))
	}
	if fault == nil && checkpoint != nil {
		fault = checkGrowth(earlier, s, t.Since, slices.Concat(left, c.kept))
	}
	if fault != nil {
		return Report{}, fault
	}
	if gapBeganBefore([]byte(t.After), s.to) {
		c.gaps++
	}
	return Report{Head: s.head(), SignedAt: s.signedAt, First: s.first, Count: s.end - s.first, From: s.from, To: s.to, Gaps: c.gaps}, nil
}

// isGap needs no parsing: a record's type comes before its fields.
func isGap(line []byte) bool {
	_, rest, _ := bytes.Cut(line, []byte(`,"type":"`))
	return bytes.HasPrefix(rest, []byte(`audit.gap"`))
}

// gapBeganBefore reports whether line is a gap whose loss may precede t. An
// unreadable record is lost at its own time, and at no earlier one.
func gapBeganBefore(line []byte, t time.Time) bool {
	var gap struct {
		Cause string    `json:"cause"`
		After time.Time `json:"after"`
	}
	return isGap(line) && json.Unmarshal(line, &gap) == nil && gap.Cause != "unreadable_record" && gap.After.Before(t)
}

func openTrailer(line []byte, key note.Verifier) (t trailer, s statement, _ *Fault) {
	if err := json.Unmarshal(line, &t); err != nil || t.Type != trailerType {
		return t, s, faultf("the file does not end with a checkpoint line, so it carries no proof: it was cut short, added to, or is not a JSON Lines export")
	}
	if t.Note == "" {
		return t, s, faultf("this export carries no proof: a narrowed export is only for reading")
	}
	if t.Version != exportVersion && t.Version != selectionVersion {
		return t, s, faultf("the export has format version %d, and this release reads up to %d", t.Version, selectionVersion)
	}
	// The decoder takes names in any case and the last of two, so another
	// reader could see members that were never checked.
	if written, err := json.Marshal(t); err != nil || !bytes.Equal(written, bytes.TrimSpace(line)) {
		return t, s, faultf("the checkpoint line was added to or rewritten")
	}
	s, err := openStatement(t.Note, key)
	if err != nil {
		return t, s, faultf("the export's checkpoint is refused: %v", err)
	}
	if _, signatures, _ := strings.Cut(t.Note, "\n\n"); strings.Count(signatures, "\n") != 1 {
		return t, s, faultf("the export's checkpoint was added to: it has more than the log's signature")
	}
	if s.isExport != (t.Version == exportVersion) || s.isExport == (s.tenant != "") {
		return t, s, faultf("the export's checkpoint does not say which records it is for")
	}
	return t, s, nil
}

// checkRange shows that the chain is all that the signed tree has in the
// signed time range. It returns the cover of the records before the chain.
func checkRange(c *chain, s statement, t trailer) (run, *Fault) {
	left, leftFits := runOf(0, s.first-1, t.Left)
	right, rightFits := runOf(s.end+1, s.size, t.Right)
	if !leftFits || !rightFits || (t.Before != "") != (s.first > 0) || (t.After != "") != (s.end < s.size) {
		return nil, faultf("the proof in the checkpoint line does not fit the signed range")
	}
	if t.Before != "" {
		left = append(left, subtree{start: s.first - 1, hash: tlog.RecordHash([]byte(t.Before))})
	}
	if t.After != "" {
		right = slices.Insert(right, 0, subtree{start: s.end, hash: tlog.RecordHash([]byte(t.After))})
	}
	if root(left, c.tree, right) != s.root {
		return nil, faultf("the records are not those in the signed tree: the proof was changed, or records from %d on were rewritten along with their links", s.first)
	}
	if before, err := parseLink([]byte(t.Before)); t.Before != "" && (err != nil || !before.time.Before(s.from)) {
		return nil, &Fault{Line: 1, Index: s.first - 1, Reason: "it is in the time range, and was left out"}
	}
	if after, err := parseLink([]byte(t.After)); t.After != "" && (err != nil || s.to.IsZero() || after.time.Before(s.to)) {
		return nil, &Fault{Line: c.lines + 1, Index: s.end, Reason: "it is in the time range, and was left out"}
	}
	if c.lines > 0 && (c.first.time.Before(s.from) || !s.to.IsZero() && !c.last.time.Before(s.to)) {
		return nil, faultf("the export holds records outside its time range")
	}
	return left, nil
}

func checkSince(s statement, proof *since) *Fault {
	if proof != nil && tlog.CheckTree(proof.Proof, s.size, s.root, proof.Size, proof.Root) != nil {
		return faultf("the proof of growth in the checkpoint line is wrong")
	}
	return nil
}

// checkGrowth shows that the tree of s extends the earlier one. Everything
// that it is given has been checked against s. If the earlier tree ends within
// the export's records, upToEarlier covers it.
func checkGrowth(earlier, s statement, proof *since, upToEarlier run) *Fault {
	var then tlog.Hash
	switch {
	case earlier.size > s.size:
		return faultf("the log had %d records at the saved checkpoint and has %d here: it was cut, or this export is the older of the two", earlier.size, s.size)
	case earlier.size == 0:
		then = root()
	case earlier.size == s.size:
		then = s.root
	case proof != nil && proof.Size == earlier.size:
		then = proof.Root
	case s.first <= earlier.size && earlier.size <= s.end:
		then = root(upToEarlier)
	default:
		return faultf("the export holds no proof of growth since this checkpoint: give the checkpoint when exporting too")
	}
	if then != earlier.root {
		return faultf("the log was rewritten: its first %d records are not those of the saved checkpoint", earlier.size)
	}
	return nil
}
