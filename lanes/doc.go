// Package lanes holds the decisions of admission and of the bulkheads: which
// requests are let in, and which lookup a provider gets next.
//
// Despite its name, it does not hold the lanes themselves. Those are the queues
// in JetStream where admitted requests wait for a fuser, one for each [Class].
//
// A request first meets [Buckets], which hold its tenant, key and address to
// their rates across a fleet. Then it meets a [Gate], which limits the requests
// that wait for each provider, and shares that room between classes and tenants.
// Each of its lookups, which this package names a [Call], then waits for a seat
// in the provider's [Bulkhead], which also keeps to the provider's [Quota]. What
// is left over goes to background [Work]. README.md lists every rule, with its reason.
//
// The package does no I/O and reads no clock: every method that depends on
// time is handed it, and that time must not go back. Nothing here is safe for
// concurrent use.
package lanes
