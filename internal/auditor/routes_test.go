package auditor

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func (r running) ask(method, path, token string) *httptest.ResponseRecorder {
	mux := admin.NewMux(r.Config, r.Bus, r.Log)
	r.Routes(mux)
	request := httptest.NewRequestWithContext(r.t.Context(), method, "/admin/v1/audit/"+path, nil)
	request.Header.Set("Authorization", "Bearer "+token)
	response := httptest.NewRecorder()
	mux.ServeHTTP(response, request)
	return response
}

func (r running) view(path string) *httptest.ResponseRecorder {
	return r.ask(http.MethodGet, path, viewerToken)
}

func TestExportIncludesTheEventJustBefore(t *testing.T) {
	f := newFleet(t)
	a := f.start(t.TempDir())
	key := a.view("key").Body.String()
	for n := range 5 {
		saved := a.view("checkpoint").Body.Bytes()
		f.record(n, n+1)
		response := a.view("export?checkpoint=" + url.QueryEscape(string(saved)))
		report, err := audit.Verify(response.Body, key, saved)
		if err != nil || report.Count != int64(n+1) || response.Header().Get(BehindHeader) != "" {
			t.Fatalf("after %d events: %+v, %v, %v", n+1, report, err, response.Header())
		}
	}
}

func TestBadRequests(t *testing.T) {
	a := newFleet(t).start(t.TempDir())
	for path, want := range map[string]string{
		"export?from=03/04/2026":        "ambiguous",
		"export?format=xml":             "jsonl or csv",
		"export?providr=hlr":            "the parameters are",
		"export?country=Germany":        "two-letter",
		"export?checkpoint=hello":       "not an audit checkpoint",
		"export?checkpoint=x&type=hold": "carries a proof",
		"timeline?from=1h&to=2h":        "not before",
		"weights?min_samples=2":         "at least 30",
	} {
		if got := a.view(path); got.Code != http.StatusBadRequest || !strings.Contains(got.Body.String(), want) {
			t.Errorf("%s: %d %s; want 400 with %q", path, got.Code, got.Body, want)
		}
	}
}

func TestBackupNeedsAnOperatorAndIsRecorded(t *testing.T) {
	a := newFleet(t).start(t.TempDir())
	if got := a.ask(http.MethodPost, "backup", viewerToken); got.Code != http.StatusForbidden {
		t.Errorf("a viewer's backup: %d", got.Code)
	}
	head, err := audit.Restore(a.ask(http.MethodPost, "backup", operatorToken).Body, t.TempDir(), a.Log)
	if err != nil || head != a.log.Head() {
		t.Errorf("restored %+v, %v; want %+v", head, err, a.log.Head())
	}
	if got := a.view("export").Body.String(); !strings.Contains(got, `"operator":"oncall","action":"audit.backup"`) {
		t.Errorf("the backup is not in the log: %s", got)
	}
}

func TestHaltedAuditorSaysSo(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		f := (&fleet{t: t}).rebuilt()
		first := f.start(t.TempDir())
		f.record(0, 1)
		first.tells("0")
		second := f.start(t.TempDir())
		second.halts("another log")
		if got := second.view("key"); got.Code != http.StatusServiceUnavailable {
			t.Errorf("an auditor without the log gave a key: %d %s", got.Code, got.Body)
		}

		f.server.Stop()
		if got := first.view("export"); got.Code != http.StatusOK || got.Header().Get(BehindHeader) == "" {
			t.Errorf("export without NATS: %d %v", got.Code, got.Header())
		}
	})
}
