// Package audit is an append-only log that an outsider can check.
//
// Each record is one line of JSON and one leaf of an RFC 6962 Merkle tree,
// whose head is signed as a note. [Log.Export] writes a time range with the
// proof that nothing in it is changed or missing, and [Verify] checks that
// with nothing but the public key. docs/audit.md specifies the formats.
//
// [Log.ExportTenant] writes one tenant's records, and [Log.ExportReceipt] those
// about one verification. Their proofs hold only hashes of the records between.
// From an entry with [Entry.LinkTenants] on, every record has a salt, so that
// such a hash cannot be guessed, and names its tenant's record before it, so that
// one that is left out shows. Three things in a tenant's export rest on the
// signature and not on the tree: which record is the tenant's last, where the
// links begin, and that no gap was left out. A whole export settles all three.
//
// Invariants of a [Log]:
//
//  1. Indexes start at 0 and have no holes, and a record never changes.
//  2. A record's time is never before its predecessor's, so a time range is a
//     run of indexes.
//  3. Records, their hashes, their ids and the caller's position are stored in
//     one synced batch: after a crash they are all there, or none is.
//  4. Only what the owner has released is signed, read or backed up. The owner
//     can therefore make sure first that no other copy of the log has told a
//     different story.
//  5. Once a log links tenants it always does, and a record's tenant_prev is the
//     index of the same tenant's linked record before it, or -1.
package audit
