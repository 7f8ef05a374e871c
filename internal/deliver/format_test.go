package deliver

import (
	"bytes"
	"os"
	"testing"

	"github.com/fuseline/fuseline/internal/jobs"
)

// readsWhole fails unless every field of a stored fixture is read.
func readsWhole[T any](t *testing.T, name string) T {
	t.Helper()
	stored, err := os.ReadFile("testdata/" + name)
	must(t, err)
	j := jobs.Job{State: stored}
	state, err := stateOf[T](&j)
	must(t, err)
	must(t, setState(&j, state))
	if !bytes.Equal(j.State, bytes.TrimSpace(stored)) {
		t.Errorf("%s was read as %s", name, j.State)
	}
	return state
}

func TestTheFirstFormatsStayReadable(t *testing.T) {
	readsWhole[delivery](t, "dead-letter-v1.json")
	readsWhole[ledger](t, "standings-v1.json")
}
