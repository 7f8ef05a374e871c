// Package lanes decides who gets in and who goes next.
//
// A request meets [Buckets], which hold its tenant, key and address to their
// rates across a fleet, and then a [Gate], which limits the requests waiting
// and shares that room between classes and tenants. Each of its calls then
// waits for a seat in a provider's [Bulkhead], which lends the seats that are
// left to background [Work].
//
// The package does no I/O and reads no clock: every method that depends on
// time is handed it, and that time must not go back. Nothing here is safe for
// concurrent use.
package lanes
