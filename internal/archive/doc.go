// Package archive keeps every revision of every verdict in a Pebble store, finds
// them by key, number or account, and erases a person on request. It does no NATS
// I/O. An Archive is safe for concurrent use, and its memory is bounded whatever the
// number of verdicts.
//
// # Order
//
// Each event of the verdict stream gets a place: its time in nanoseconds, raised
// where need be to come after the event before. Places, and all that Apply decides,
// depend on the events and the retention, not on the clock or the batching. So
// archives that follow one stream give the same answers and accept each other's
// cursors. A verification is named by its tenant and the place of its first revision.
//
// # Format 1
//
//	a HASH FIRST       the index by account; the value is an indexEntry
//	d HASH RECEIVED    feedback that waits for its request's verdict, as JSON
//	e HASH AT          an erasure's tombstone; the value is how many it removed
//	f HASH FIRST       the index by number of what was ever reported as fraud; it has no value
//	h TENANT FIRST     a head, as JSON; most verifications have one revision and no head
//	k HASH             the index by key; the value is an indexEntry
//	n HASH ACCT FIRST  the index by number and account, of whose hash it has 6 bytes; no value
//	o TENANT FIRST     a verification's notes, as JSON
//	p HASH FIRST       the index by number; the value is an indexEntry
//	q N TENANT PLACE   a span of revisions or notes that the Nth erasure left to be scrubbed
//	r TENANT PLACE     a revision, as a record
//	s...               the state, the secret, and the folder's own id and flag
//	t TENANT           a tenant's state, as JSON
//
// Numbers are 8 bytes, big-endian, and TENANT is a name after its length. Records and
// index entries are in the wire format of Protocol Buffers. Readers skip fields that
// they do not know, there and in JSON, so a new field needs no new format.
//
// HASH is a keyed hash of a key or a token, under the archive's secret. No Pebble key
// holds a number, an account or a token, so neither do the bounds in its MANIFEST.
//
// # Invariants
//
//   - A record never changes. Only records and notes hold personal data.
//   - A verification is removed whole, with its head, notes and index entries, in one batch.
//   - A verification has expired once its latest revision is as old as its tenant's
//     retention. No read gives it from then on, whether or not it has been removed.
//   - The position is never ahead of the events, and a replay from it applies each once.
//   - An erasure counts as unscrubbed until no file holds a record or note that was
//     removed before it or by it. The keyed hashes of its index entries leave the files within
//     a day, and that of its tombstone after 30 days.
package archive
