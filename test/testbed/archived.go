package testbed

import (
	"log/slog"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/verdicts"
)

// Bus connects as one more role would, until the test ends.
func (s *Service) Bus() *bus.Bus {
	s.T.Helper()
	b, err := bus.Connect("nats://127.0.0.1:0", slog.New(slog.DiscardHandler), s.broker.ClientOptions()...)
	s.must(err)
	s.T.Cleanup(b.Close)
	s.Eventually("a connection to NATS", func() bool { return b.Connected() == nil })
	return b
}

// Archived gives all that the archive holds under each of a tenant's ids.
func (s *Service) Archived(tenant string, ids ...string) (all []history.Verification) {
	s.T.Helper()
	client := history.NewClient(s.Bus())
	for _, id := range ids {
		kept, err := client.Get(s.T.Context(), history.Get{Key: verdicts.Key(tenant, id)})
		s.must(err)
		all = append(all, kept.Verification)
	}
	return all
}
