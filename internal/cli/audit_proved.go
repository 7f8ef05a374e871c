package cli

import (
	"fmt"
	"time"

	"github.com/fuseline/fuseline/audit"
)

// describeVerified says exactly what has been proved of an export, and what has not.
func describeVerified(r audit.Report, grown bool) string {
	describe := describeWhole
	if r.VerificationID != "" {
		describe = describeReceipt
	} else if r.Tenant != "" {
		describe = describeTenant
	}
	text := describe(r)
	if r.Gaps > 0 {
		text += fmt.Sprintf("GAPS: %d in or reaching into this range, so records may have been lost before they reached the log. `fuseline audit timeline` lists them.\n", r.Gaps)
	}
	if grown {
		text += "It has only grown since the saved checkpoint.\n"
	}
	return text
}

func describeWhole(r audit.Report) string {
	indexes := ""
	if r.Count > 0 {
		indexes = fmt.Sprintf(" (%d to %d)", r.First, r.First+r.Count-1)
	}
	text := fmt.Sprintf("OK: %d records%s are all that the log holds %s.\n", r.Count, indexes, describeSpan(r)) + describeHead(r)
	if r.First+r.Count == r.Head.Size && !r.To.IsZero() {
		text += "It had none after the range, so a later export of this range may hold more.\n"
	}
	return text
}

func describeTenant(r audit.Report) string {
	own := r.Count - r.Gaps // a gap is nobody's record
	text := fmt.Sprintf("OK: %d records are all that the log holds for tenant %q %s.\n", own, r.Tenant, describeSpan(r))
	if !r.UnlinkedUntil.IsZero() {
		text = fmt.Sprintf("OK: %d records for tenant %q, %s, are in the log.\n", own, r.Tenant, describeSpan(r)) +
			fmt.Sprintf("NOT PROVED COMPLETE up to %s: an earlier release wrote that part of the log, so records there are proved present, "+
				"but some could have been left out. None is missing after that time.\n", r.UnlinkedUntil.Format(time.RFC3339Nano))
	}
	last := ""
	if !r.HasNextRecord {
		last = "that the tenant has no later record, "
	}
	text += "On the log's signature alone, and not on its tree: " + last +
		"that no gap is left out, and how much of the range an earlier release wrote. An export of the whole log proves these too.\n" + describeHead(r)
	if !r.HasNextRecord && !r.To.IsZero() {
		text += "It had none of this tenant's after the range, so a later export of this range may hold more.\n"
	}
	return text
}

func describeReceipt(r audit.Report) string {
	text := fmt.Sprintf("OK: the %d records of this receipt, for verification %q of tenant %q, are in the log.\n", r.Count, r.VerificationID, r.Tenant)
	if r.Revisions == 0 {
		text += "NO VERDICT is among them, as when a feature has audit: none and only its holds are recorded.\n"
	}
	if r.MissingPolicy != "" {
		text += fmt.Sprintf("POLICY NOT PROVED for %s: the receipt lacks that part of the config that the verification was made under. "+
			"An earlier release recorded no policy.\n", r.MissingPolicy)
	} else if r.Revisions > 0 {
		text += fmt.Sprintf("It has %s of the verdict, with the policy of the tenant, the feature and the providers.\n", countOf(int(r.Revisions), "revision"))
	}
	return text + "A receipt does not show that there are no others, such as a later revision. An export of the tenant does.\n" + describeHead(r)
}

func describeSpan(r audit.Report) string {
	limit := func(t time.Time, none string) string {
		if t.IsZero() {
			return none
		}
		return t.Format(time.RFC3339Nano)
	}
	return fmt.Sprintf("from %s to %s", limit(r.From, "its start"), limit(r.To, "its end"))
}

func describeHead(r audit.Report) string {
	return fmt.Sprintf("Log %s had %d records when it signed this, at %s.\n", r.Head.Log, r.Head.Size, r.SignedAt.Format(time.RFC3339))
}
