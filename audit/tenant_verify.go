package audit

import (
	"cmp"
	"crypto/sha256"
	"hash"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

const (
	noProofInLine = "this line is not a record with its proof"
	leftOut       = "it is this tenant's, and was left out"
)

// selectionCheck follows the records of one tenant's export, or of a receipt.
type selectionCheck struct {
	lines, gaps int64
	first, last link
	tree        run // from the first record to the last
	digest      hash.Hash
	tenant      string

	// What is known of the tenant's own records.
	earliest, latest time.Time
	unlinkedUntil    time.Time
	firstLinked      link
	lastLinked       link

	receipt receiptCheck

	fault *Fault
	// hole is the first break in the tenant's chain, or record of no tenant. A receipt may have both.
	hole *Fault
}

func (c *selectionCheck) add(line []byte) {
	c.lines++
	if c.fault == nil {
		c.fault = c.follow(line)
	}
}

func (c *selectionCheck) follow(line []byte) *Fault {
	record, hashes, cut := cutProof(line)
	place, err := parseLink(record)
	if !cut || err != nil || place.index > maxSize {
		return &Fault{Line: c.lines, Index: -1, Reason: noProofInLine}
	}
	next := c.last.index + 1
	if c.lines == 1 {
		c.first, c.digest, next = place, sha256.New(), place.index
	}
	if place.index < next {
		return &Fault{Line: c.lines, Index: place.index, Reason: "it is out of order"}
	}
	if fault := c.followTenant(record, place); fault != nil {
		return fault
	}
	skipped, fits := runOf(next, place.index, hashes)
	if !fits {
		return cmp.Or(c.hole, &Fault{Line: c.lines, Index: place.index, Reason: "its proof was changed, or the line above it is missing"})
	}
	for _, part := range append(skipped, subtree{start: place.index, hash: tlog.RecordHash(record)}) {
		c.tree.push(part, nil)
	}
	addIndex(c.digest, place.index)
	c.receipt.add(record, c.lines, place.index)
	c.last = place
	return nil
}

func (c *selectionCheck) followTenant(record []byte, place link) *Fault {
	if isGap(record) {
		c.gaps++
		return nil
	}
	tenant := tenantOf(record)
	if c.tenant == "" {
		c.tenant, c.earliest = tenant, place.time
	}
	switch notOurs := (&Fault{Line: c.lines, Index: place.index, Reason: "it is not this tenant's"}); {
	case tenant == "":
		c.hole = cmp.Or(c.hole, notOurs)
		return nil
	case tenant != c.tenant:
		return notOurs
	}
	c.latest = place.time
	switch {
	case !place.ofTenant:
		c.unlinkedUntil = place.time
		return nil
	case !c.firstLinked.ofTenant:
		c.firstLinked = place
	case place.tenantPrev != c.lastLinked.index && c.hole == nil:
		c.hole = &Fault{Line: c.lines, Index: place.tenantPrev, Reason: leftOut}
	}
	c.lastLinked = place
	return nil
}

// finish compares the records with the signed statement.
func (c *selectionCheck) finish(s statement, t trailer, earlier statement, sinceEarlier bool) (Report, error) {
	before, after, fault := c.neighbours(s, t)
	fault = cmp.Or(c.fault, fault)
	if fault == nil && s.id == "" {
		fault = cmp.Or(c.hole, c.checkComplete(s, before, after))
	}
	if fault == nil {
		fault = cmp.Or(c.checkTree(s, t, before, after), checkSince(s, t.Since))
	}
	if fault == nil && s.id != "" {
		fault = c.receipt.check(s.id)
	}
	if fault == nil && sinceEarlier {
		fault = checkGrowth(earlier, s, t.Since, nil)
	}
	if fault != nil {
		return Report{}, fault
	}
	report := Report{
		Head: s.head(), SignedAt: s.signedAt, First: c.first.index, Count: c.lines, From: s.from, To: s.to, Gaps: c.gaps,
		Tenant: s.tenant, UnlinkedUntil: s.unlinkedUntil, HasNextRecord: after.index != noRecord, VerificationID: s.id,
	}
	if s.id != "" {
		report.Revisions, report.MissingPolicy = c.receipt.revisions, strings.Join(c.receipt.missingPolicy(), ", ")
	}
	return report, nil
}

// neighbours reads the tenant's records next to the range. One that the log does
// not have gets the index noRecord.
func (c *selectionCheck) neighbours(s statement, t trailer) (before, after link, fault *Fault) {
	if c.tenant != "" && c.tenant != s.tenant {
		fault = faultf("the records are not those of the tenant that the checkpoint names")
	}
	read := func(line string) link {
		if line == "" {
			return link{index: noRecord}
		}
		place, err := parseLink([]byte(line))
		if err != nil || !place.ofTenant || place.index >= s.size || tenantOf([]byte(line)) != s.tenant || s.id != "" {
			fault = faultf("the proof in the checkpoint line was changed")
		}
		return place
	}
	before, after = read(t.Before), read(t.After)
	return before, after, fault
}

// checkComplete follows the tenant's chain across both ends of the range.
func (c *selectionCheck) checkComplete(s statement, before, after link) *Fault {
	// reached is the last linked record that the export shows, up to the range's end.
	reached, next := before.index, s.last
	if c.lastLinked.ofTenant {
		reached = c.lastLinked.index
	}
	if after.index != noRecord {
		next = after.tenantPrev
	}
	switch {
	case c.firstLinked.ofTenant && c.firstLinked.tenantPrev != before.index:
		return &Fault{Line: 1, Index: c.firstLinked.tenantPrev, Reason: leftOut}
	case next != reached:
		return &Fault{Line: c.lines + 1, Index: next, Reason: leftOut}
	case before.index != noRecord && !before.time.Before(s.from):
		return &Fault{Line: 1, Index: before.index, Reason: leftOut}
	case after.index != noRecord && (s.to.IsZero() || after.time.Before(s.to)):
		return &Fault{Line: c.lines + 1, Index: after.index, Reason: leftOut}
	case c.tenant != "" && (c.earliest.Before(s.from) || !s.to.IsZero() && !c.latest.Before(s.to)):
		return faultf("the export holds records outside its time range")
	case c.unlinkedUntil.After(s.unlinkedUntil):
		return faultf("the export holds records that are not linked, and its checkpoint does not say so")
	}
	return nil
}

// checkTree shows that the lines are the signed ones, and are in the signed tree.
func (c *selectionCheck) checkTree(s statement, t trailer, before, after link) *Fault {
	first, end := c.first.index, c.last.index+1
	if c.lines == 0 {
		first, end, c.digest = before.index+1, before.index+1, sha256.New()
	}
	if c.lines != s.lines || tlog.Hash(c.digest.Sum(nil)) != s.indexes {
		return faultf("records were left out or added: the export has %d lines, and they are not the %d that were signed", c.lines, s.lines)
	}
	left, leftFits := sideOf(0, first, t.Before, before.index, t.Left)
	right, rightFits := sideOf(end, s.size, t.After, after.index, t.Right)
	if !leftFits || !rightFits || end > s.size || t.Prev != (tlog.Hash{}) || root(left, c.tree, right) != s.root {
		return faultf("the records are not those in the signed tree: one of them, or the proof, was changed")
	}
	return nil
}

// sideOf is the inverse of [Log.side].
func sideOf(start, end int64, line string, quoted int64, hashes []tlog.Hash) (run, bool) {
	if quoted == noRecord {
		return runOf(start, end, hashes)
	}
	split := min(len(cover(start, quoted)), len(hashes))
	left, leftFits := runOf(start, quoted, hashes[:split])
	right, rightFits := runOf(quoted+1, end, hashes[split:])
	middle := run{{start: quoted, hash: tlog.RecordHash([]byte(line))}}
	return slices.Concat(left, middle, right), leftFits && rightFits && start <= quoted && quoted < end
}
