package testbed

import (
	"sync"
	"sync/atomic"

	"github.com/fuseline/fuseline/internal/app/ingestrole"
)

// Ingest is a second ingest, whose messages to NATS a test can hold up.
type Ingest struct {
	Caller
	process *process
}

// StartIngest starts one.
func (s *Service) StartIngest() *Ingest {
	s.T.Helper()
	p := s.startAs(&process{link: natsLink{faulty: true}}, "ingest", ingestrole.Role())
	in := &Ingest{Caller: s.Caller, process: p}
	in.URL, in.AdminURL = p.URL(), p.AdminURL()
	return in
}

// StopFirstIngest ends the process that is ingest, archivist and auditor.
func (s *Service) StopFirstIngest() { s.door.stop() }

// Delay keeps back the next message whose subject has this prefix, and lets the rest overtake it.
func (in *Ingest) Delay(prefix string) (caught <-chan struct{}, release func()) {
	return in.process.link.delayNext(prefix, false)
}

// DelayAll is Delay for every such message, until release.
func (in *Ingest) DelayAll(prefix string) (release func()) {
	return sync.OnceFunc(in.process.link.delayAll(prefix))
}

// Block is Delay with nothing overtaking, so the ingest's writes block. A simulated
// clock stands still while its goroutines then wait for the connection's lock.
func (in *Ingest) Block(prefix string) (caught <-chan struct{}, release func()) {
	return in.process.link.delayNext(prefix, true)
}

// Received counts the messages that the ingest has read from NATS, even during a Block.
func (in *Ingest) Received() uint64 { return atomic.LoadUint64(&in.process.conn.Load().InMsgs) }
