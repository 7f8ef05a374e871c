package cli

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/program"
)

func TestAnEmptyTenantDoesNotMeanEveryTenant(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s was asked", r.URL) }))
	defer server.Close()
	for _, command := range [][]string{{"erase", "--reason=ticket"}, {"history"}} {
		var out strings.Builder
		args := slices.Concat(command, []string{"--account=user-42", "--tenant", "", "--admin-url=" + server.URL, "--admin-token=token"})
		if code := Program.Run(t.Context(), args, &program.Stdio{Stdout: &out, Stderr: &out}); code != 2 || !strings.Contains(out.String(), "--tenant is empty") {
			t.Errorf("%s: exit code %d: %s", command[0], code, &out)
		}
	}
}
