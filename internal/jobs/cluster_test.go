package jobs

import (
	"testing"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

// createFirst stores the first job of a kind. In a cluster, a new stream is not
// placed, and takes no write, until every server has been heard from.
func (p *process) createFirst(t *testing.T, j Job) {
	t.Helper()
	bustest.Eventually(t, "the first job of its kind", func() bool {
		err := p.Create(t.Context(), j)
		if err != nil && !bus.Transient(err) {
			t.Fatal(err)
		}
		return err == nil
	})
}
