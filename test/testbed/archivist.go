package testbed

import (
	"net/http"
	"testing"

	"github.com/fuseline/fuseline/internal/app/archivistrole"
	"github.com/fuseline/fuseline/internal/app/auditorrole"
	"github.com/fuseline/fuseline/internal/app/ingestrole"
)

// SimulateFleet is Simulate with no archivist but those that the story starts.
func SimulateFleet(t *testing.T, overlay string, story func(*Service)) {
	t.Helper()
	simulate(t, overlay, story, ingestrole.Role(), auditorrole.Role(false))
}

// Archivist is one in a process of its own.
type Archivist struct {
	Caller
	DataDir string
	process *process
}

// StartArchivist starts one on a data folder, and does not wait until it is ready.
func (s *Service) StartArchivist(dataDir string) *Archivist {
	s.T.Helper()
	p := s.startAs(&process{link: natsLink{faulty: true}, dataDir: dataDir}, "archivist", archivistrole.Role(false))
	a := &Archivist{Caller: s.Caller, DataDir: dataDir, process: p}
	a.AdminURL = p.AdminURL()
	return a
}

// Stop ends it as SIGTERM does.
func (a *Archivist) Stop() { a.process.stop() }

// Freeze keeps back all that it sends, while NATS goes on giving it questions.
func (a *Archivist) Freeze() (thaw func()) { return a.process.link.delayAll("") }

// Readiness is the text of its /readyz.
func (a *Archivist) Readiness() string { return a.Admin(http.MethodGet, "/readyz", nil).String() }
