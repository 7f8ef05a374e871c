package holds

import (
	"bytes"
	"os"
	"testing"

	"github.com/fuseline/fuseline/internal/jobs"
)

// The fixture is what format 1 stored. It never changes.
func TestAStoredHoldOpensWhole(t *testing.T) {
	stored, err := os.ReadFile("testdata/hold-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	s, err := readState(&jobs.Job{State: stored})
	if err != nil {
		t.Fatal(err)
	}
	var again jobs.Job
	if err := s.writeTo(&again, 0); err != nil || !bytes.Equal(again.State, bytes.TrimSpace(stored)) || s.kept.Decision != "hold" {
		t.Errorf("written again: %s, %v", again.State, err)
	}
}
