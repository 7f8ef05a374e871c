// Package history is what every role shares with the archivists: the messages of
// the verdict stream, the questions that an archivist answers, and the client that
// asks them. It does not link the archive itself.
//
// The verdict stream orders and replicates each revision, and keeps it for a
// [Window]. Every archivist copies the whole stream into an archive of its own, by
// the same rules, so any of them can answer and none has to agree with another.
package history

import "time"

// Window is how long the verdict stream keeps a message, at least, after every archivist has it.
const Window = 30 * time.Second
