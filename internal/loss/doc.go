// Package loss finds out that stored data is gone, and reports it once for the fleet.
//
// Every process has a [Monitor]. It keeps a mark for each stream, which says how far
// the stream had got and what it held, and compares it with the stream every two
// seconds. The marks are in memory and, where a role has a disk, in a file, so they
// outlive the store that they watch. A stream is watched because [bus.Bus.EnsureStream]
// made it: there is no list to add it to.
//
// The auditor and the archivists know more, since they read every message. They give
// their gaps to [Monitor.ReportGap].
//
// A loss goes into the register, one value of the state bucket that has each stream's
// latest. Whoever last saw a stream whole before its latest loss was found has found
// that same loss, which is what makes many processes give one record and one alert.
// Each process keeps a copy of the register, and puts it back if NATS loses it.
//
// After a loss of verdicts, one that could still have been revised is in doubt: see [Monitor.Review].
package loss
