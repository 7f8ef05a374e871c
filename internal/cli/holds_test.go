package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/holds"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/wire"
)

// releaseWithoutRevisions is the operator API of a release whose settlements name no revision.
func releaseWithoutRevisions(w http.ResponseWriter, r *http.Request) {
	hold := holds.Summary{Tenant: "acme", ID: "one", Revision: 1, Decision: "hold"}
	if r.Method == http.MethodGet {
		wire.WriteJSON(w, http.StatusOK, holds.Listing{Holds: []holds.Summary{hold}})
		return
	}
	var ask struct {
		Tenant   string `json:"tenant"`
		ID       string `json:"id"`
		Decision string `json:"decision"`
		Reason   string `json:"reason"`
	}
	body, _ := io.ReadAll(r.Body) // a short body fails below
	if problem := wire.Unmarshal(body, &ask); problem != nil {
		wire.WriteJSON(w, problem.Status, problem)
		return
	}
	hold.Revision, hold.Decision = 2, ask.Decision
	wire.WriteJSON(w, http.StatusOK, hold)
}

func TestAHoldIsSettledThroughAnOlderReleaseUnlessARevisionIsGiven(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(releaseWithoutRevisions))
	defer server.Close()
	settle := func(flags ...string) (code int, said string) {
		var out strings.Builder
		args := []string{"holds", "settle", "acme", "one", "deny", "--reason=fraud", "--admin-url=" + server.URL, "--admin-token=token"}
		return Program.Run(t.Context(), append(args, flags...), &program.Stdio{Stdout: &out, Stderr: &out}), out.String()
	}
	if code, said := settle(); code != 0 {
		t.Errorf("exit code %d: %s", code, said)
	}
	if code, said := settle("--revision=1"); code == 0 {
		t.Errorf("a revision that could not be checked was ignored: %s", said)
	}
}

func TestAHoldsMetadataCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	// JSON need not escape this control character, which opens a terminal's commands.
	if err := printCase(&out, holds.Case{Metadata: []byte("{\"payee\":\"\u009b2J\"}")}); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(out.String(), `{"payee":" 2J"}`) {
		t.Errorf("got %q", &out)
	}
}
