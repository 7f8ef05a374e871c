// Package streams holds Fuseline's public messages and subjects: the JSON
// bodies that the HTTP API and NATS share, the NATS subjects that they travel
// on, and the codes of errors. It is what a program needs to talk to Fuseline.
//
// Despite its name, it holds no JetStream streams. Those are internal to the
// service, and callers never use them.
//
// Later releases add fields and values but never remove or rename one, so a
// reader should accept what it does not know.
package streams
