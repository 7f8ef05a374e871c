// Package admission applies the decisions of package lanes across a fleet.
// Each ingest has a [Controller] that admits or refuses its requests. Each
// fuser has a [Reporter] that tells the controllers which requests have
// started. Any process can read the fleet's figures from a [Fleet].
//
// They exchange plain NATS messages, which no request ever waits for. A message
// may be lost: what it said is either repeated or expires. Everything here is
// safe for concurrent use.
package admission
