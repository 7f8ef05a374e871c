package jobs

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/wire"
)

func TestAcceptAnswersEachRequestTruthfully(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	b := server.Connect()
	store := NewStore(b)
	store.limit = 2
	// A state is "DIGEST PROGRESS".
	accept := func(id, state string) (Job, error) {
		return store.Accept(t.Context(), id, Job{Kind: kind, Key: id, Due: inAWeek(), State: []byte(state)}, func(j *Job) (string, error) {
			digest, _, _ := strings.Cut(string(j.State), " ")
			return digest, nil
		})
	}
	wantState := func(id, state, want string) {
		t.Helper()
		if j, err := accept(id, state); err != nil || string(j.State) != want {
			t.Fatalf("%s with %q: got %q, %v; want %q", id, state, j.State, err, want)
		}
	}
	wantStatus := func(id, state string, want int) error {
		t.Helper()
		_, err := accept(id, state)
		if err == nil || wire.AsProblem(err).Status != want {
			t.Fatalf("%s with %q: got %v, want status %d", id, state, err, want)
		}
		return err
	}

	wantState("a", "x first", "x first")
	wantState("a", "x second", "x first")
	_ = wantStatus("a", "y other", http.StatusConflict)

	wantState("b", "x first", "x first")
	if err := wantStatus("c", "x first", http.StatusServiceUnavailable); !errors.Is(err, ErrFull) {
		t.Fatalf("a full store gave %v", err)
	}
	wantState("a", "x third", "x first") // a repeat needs no room

	store.limit = MaxPerKind
	server.Stop()
	bustest.Eventually(t, "the disconnect", func() bool { return b.Connected() != nil })
	_ = wantStatus("d", "x first", http.StatusServiceUnavailable)
}
