// Package verification decides a verification, from its first call to its last
// revision. It does no I/O and reads no clock: events go into a [Machine], and
// commands come out.
//
// A verification is worked on in runs, each by a Machine of its own. The first
// run takes the order from its lane. What that leaves open is stored as a [Job],
// which has a run whenever it is due: a hold while the verdict is not final, and
// a follow-up once it is. All runs ask, revise and announce in the same way.
//
// A feature's watched facts are those that it vetoes, apart from an invalid
// number. A provider is heard about one when it answers for it, truly has no
// data, or has a fallback that settles it and has no weight of its own.
//
// Invariants:
//  1. While the latest revision is no denial, each provider that sees a watched
//     fact is heard, is in a stored job, or has been reported as unheard.
//  2. A veto that a run sees is in the latest revision when that run ends.
//  3. The store decides which revision comes next. A run announces each one that
//     it learns of, and ends only after that, so a crash repeats an announcement
//     and never loses one. The exception is a run that dies while a second run of its
//     order ends: with no order or job left, a late veto that it has just stored can
//     be looked up, and is not announced.
//  4. The operator's rules only make a revision stricter, and one that has held is in
//     every later revision.
//  5. A stage is skipped only for a denial, or for an ok that has settled each fact
//     that matters and that the stage could see.
package verification
