package deliver

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	"github.com/fuseline/fuseline/internal/wire"
)

// readsWhole fails unless every field of a stored fixture is read.
func readsWhole[T any](t *testing.T, name string) T {
	t.Helper()
	stored, err := os.ReadFile("testdata/" + name)
	must(t, err)
	var state T
	must(t, json.Unmarshal(stored, &state))
	if again, err := wire.Marshal(state); err != nil || !bytes.Equal(again, bytes.TrimSpace(stored)) {
		t.Errorf("%s was read as %s, %v", name, again, err)
	}
	return state
}

func TestTheFirstFormatsStayReadable(t *testing.T) {
	readsWhole[delivery](t, "dead-letter-v1.json")
	readsWhole[storedStates](t, "standings-v1.json")
}
