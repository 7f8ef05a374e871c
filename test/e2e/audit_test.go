package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/report"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	auditAll    = `features: {default: {audit: all}}`
	auditPhone  = "+447400123456"
	auditGerman = "+4915123456789"
)

type auditRecord struct {
	Index                                  int
	Type, ID, Provider, Country, To, Cause string
}

func auditFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func auditExpect(n *testbed.Node, code int, text string, args ...string) (stdout string) {
	n.T.Helper()
	stdout, stderr, got := n.CLI(args...)
	if got != code || !strings.Contains(stdout+stderr, text) {
		n.T.Fatalf("fuseline %q exited with %d, want %d and %q:\n%.2000s%s", args, got, code, text, stdout, stderr)
	}
	return stdout
}

// auditVerified checks an export with the shipped verifier, and gives its records of one type.
func auditVerified(t *testing.T, n *testbed.Node, export, key, recordType string, flags ...string) (records []auditRecord) {
	t.Helper()
	auditExpect(n, 0, "OK", append([]string{"audit", "verify", auditFile(t, export), "--key", key}, flags...)...)
	for line := range strings.Lines(export) {
		var r auditRecord
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatal(err)
		}
		if r.Type == recordType {
			records = append(records, r)
		}
	}
	return records
}

func TestAuditTellsOfAnOutage(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, `breaker: {min_calls: 4, cooldown: 200ms, success_threshold: 1}`).Serve()
	key, saved := n.Operate("audit", "key"), auditFile(t, n.Operate("audit", "checkpoint"))
	start := time.Now().Format(time.RFC3339Nano)

	degraded := 0
	trafficUntil := func(transition string) {
		n.Eventually("a transition with "+transition, func() bool {
			if n.Verify(streams.Request{Phone: anotherNumber(auditGerman), Metadata: json.RawMessage(`{"name":"Erika"}`)}).Degraded {
				degraded++
			}
			return strings.Contains(n.Operate("audit", "export", "--type", "breaker.transition"), transition)
		})
	}
	n.Sim.Set(sim.Twilio, "DE", sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable, ErrorShare: 1})
	trafficUntil(`"cause":"probe_failed"`)
	n.Sim.Reset()
	trafficUntil(`"to":"closed"`)

	var timeline report.Timeline
	if err := json.Unmarshal([]byte(n.Operate("audit", "timeline", "--from", "1h", "-o", "json")), &timeline); err != nil {
		t.Fatal(err)
	}
	if len(timeline.Incidents) != 1 {
		t.Fatalf("timeline = %+v", timeline)
	}
	if i := timeline.Incidents[0]; i.Provider != "twilio" || i.Country != "DE" || i.Probes < 2 || i.ClosedAt.IsZero() || i.Verdicts.Degraded != degraded {
		t.Errorf("incident = %+v, and %d verdicts were degraded", i, degraded)
	}

	export := n.Operate("audit", "export", "--from", start, "--checkpoint", saved)
	transitions := auditVerified(t, n, export, key, "breaker.transition", "--checkpoint", saved)
	for _, private := range []string{auditGerman[1:9], "Erika", testbed.Key} {
		if strings.Contains(n.Operate("audit", "export"), private) {
			t.Errorf("the log holds %q", private)
		}
	}
	edited := strings.Replace(export, `"to":"open"`, `"to":"closed"`, 1)
	auditExpect(n, 3, fmt.Sprintf("record %d ", transitions[0].Index), "audit", "verify", auditFile(t, edited), "--key", auditFile(t, key))

	// The stopped service's folder tells the same.
	text := n.Operate("audit", "timeline")
	n.Stop()
	auditExpect(n, 0, text, "audit", "timeline", "--data-dir", n.DataDir)
	offline := auditExpect(n, 0, "", "audit", "export", "--data-dir", n.DataDir)
	if got := auditVerified(t, n, offline, key, "breaker.transition", "--checkpoint", saved); !slices.Equal(got, transitions) {
		t.Errorf("the folder has %v, and the service had %v", got, transitions)
	}
}

func TestAuditCommandsRefuseClearly(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	as := func(token string, args ...string) []string {
		return append(args, "--admin-url", n.AdminURL, "--admin-token", token)
	}
	key, whole := n.Operate("audit", "key"), auditFile(t, n.Operate("audit", "export"))
	kept := auditFile(t, "yesterday's backup")
	auditExpect(n, 1, "viewer", as(testbed.ViewerToken, "audit", "backup", "--out", kept)...)
	if left, _ := os.ReadDir(filepath.Dir(kept)); len(left) != 1 {
		t.Errorf("a failed backup left %v", left)
	}
	if text, _ := os.ReadFile(kept); string(text) != "yesterday's backup" {
		t.Errorf("a failed backup replaced the last one with %q", text)
	}
	auditExpect(n, 2, "ambiguous", as(testbed.ViewerToken, "audit", "export", "--from", "03/04/2026")...)
	auditExpect(n, 2, "not an audit checkpoint", as(testbed.ViewerToken, "audit", "export", "--checkpoint", whole)...)
	auditExpect(n, 1, "no audit log", "audit", "export", "--data-dir", t.TempDir())
	auditExpect(n, 2, "--checkpoint", "audit", "verify", whole, "--key", key, "--checkpoint", "")
	auditExpect(n, 2, "--key", "audit", "verify", whole, "--key", testbed.Key)

	other := auditExpect(n, 0, "", "audit", "start-over", "--data-dir", t.TempDir(), "--replaces", "fuseline-audit-lost")
	auditExpect(n, 3, "not signed by this key", "audit", "verify", whole, "--key", other)
	for _, flag := range []string{"--format=csv", "--tenant=acme,globex"} {
		forReading := auditExpect(n, 0, "carries no proof", as(testbed.ViewerToken, "audit", "export", flag)...)
		auditExpect(n, 3, "carries no proof", "audit", "verify", auditFile(t, forReading), "--key", key)
	}
}

func TestAuditBackupAndRestore(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, auditAll).Serve()
	key, backup := n.Operate("audit", "key"), filepath.Join(t.TempDir(), "backup")
	n.Verify(streams.Request{ID: "before", Phone: auditPhone})
	n.Operate("audit", "backup", "--out", backup)
	if info, err := os.Stat(backup); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the backup has mode %v, %v", info.Mode(), err)
	}
	n.Verify(streams.Request{ID: "after", Phone: auditPhone})
	saved := auditFile(t, n.Operate("audit", "checkpoint"))
	n.Stop()

	auditExpect(n, 1, "never overwrites", "audit", "restore", backup, "--data-dir", n.DataDir)
	if err := os.RemoveAll(filepath.Join(n.DataDir, "audit")); err != nil {
		t.Fatal(err)
	}
	auditExpect(n, 0, "Restored", "audit", "restore", backup, "--data-dir", n.DataDir)
	n.Start()
	n.Verify(streams.Request{ID: "restored", Phone: auditPhone})
	var ids []string
	n.Eventually("the third verdict's record", func() bool {
		ids = nil
		for _, r := range auditVerified(t, n, n.Operate("audit", "export"), key, "verification.decided", "--checkpoint", saved) {
			ids = append(ids, r.ID)
		}
		return len(ids) >= 3
	})
	if slices.Sort(ids); !slices.Equal(ids, []string{"after", "before", "restored"}) {
		t.Errorf("the restored log has the verdicts %v", ids)
	}
}

func TestAuditSurvivesKills(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, auditAll).ServeBinary()
	key := n.Operate("audit", "key")

	auditExpect(n, 1, "in use by a running auditor", "audit", "key", "--data-dir", n.DataDir)

	// Each id is asked until it is answered, so each has exactly one verdict.
	var answered atomic.Int64
	var enough atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for !enough.Load() && t.Context().Err() == nil {
			for n.Post("/v1/verifications", streams.Request{ID: fmt.Sprint("id-", answered.Load()), Phone: auditPhone}).Status != http.StatusOK && t.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond) // the service is down
			}
			answered.Add(1)
		}
	}()
	var saved []string
	for range 3 {
		saved = append(saved, auditFile(t, n.Operate("audit", "checkpoint")))
		target := answered.Load() + 25
		n.Eventually("more verdicts", func() bool { return answered.Load() >= target })
		n.Kill()
		auditVerified(t, n, auditExpect(n, 0, "", "audit", "export", "--data-dir", n.DataDir), key, "")
		n.Start()
	}
	enough.Store(true)
	<-done

	var verdicts []auditRecord
	n.Eventually("every verdict's record", func() bool {
		verdicts = auditVerified(t, n, n.Operate("audit", "export"), key, "verification.decided")
		return len(verdicts) >= int(answered.Load())
	})
	seen := map[string]bool{}
	for _, v := range verdicts {
		seen[v.ID] = true
	}
	if len(seen) != len(verdicts) || len(seen) != int(answered.Load()) {
		t.Errorf("%d records of %d ids, for %d verdicts", len(verdicts), len(seen), answered.Load())
	}
	export := n.Operate("audit", "export")
	for _, checkpoint := range saved {
		if gaps := auditVerified(t, n, export, key, records.TypeGap, "--checkpoint", checkpoint); len(gaps) > 0 {
			t.Errorf("gaps: %v", gaps)
		}
	}
}

func TestAuditorOfItsOwnMissesNoTransition(t *testing.T) {
	t.Parallel()
	w := testbed.New(t)
	natsURL := bustest.NewServer(t).URL()
	ingest := w.Role("ingest", natsURL)
	w.Role("fuser", natsURL)
	auditor := w.Role("auditor", natsURL)
	key := auditor.Operate("audit", "key")
	auditExpect(ingest, 1, "runs no auditor", "audit", "key", "--admin-url", ingest.AdminURL, "--admin-token", testbed.ViewerToken)
	auditor.Stop()

	w.Sim.Set(sim.Vonage, "DE", sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable, ErrorShare: 1})
	w.Eventually("the breaker to open", func() bool {
		ingest.Verify(streams.Request{Phone: anotherNumber(auditGerman)})
		return strings.Contains(string(ingest.Admin(http.MethodGet, "/admin/v1/breakers", nil).Body), `"state":"open"`)
	})
	auditor.Start()
	got := auditVerified(t, auditor, auditor.Operate("audit", "export"), key, "breaker.transition")
	if len(got) != 1 || got[0].Provider != "vonage" || got[0].To != "open" {
		t.Errorf("transitions = %+v", got)
	}

	// A `serve` that joins this fleet takes requests, and leaves the log alone.
	joined := w.Serve("--nats-url", natsURL, "--data-dir", t.TempDir())
	auditExpect(joined, 1, "another log", "audit", "key", "--admin-url", joined.AdminURL, "--admin-token", testbed.ViewerToken)
}

func TestWeightsFromFeedback(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, auditAll).Serve()
	tell := func(first, end int) {
		for i := first; i < end; i++ {
			for outcome, phone := range map[string]string{"fraud": "+447400" + sim.EndSwapped, "genuine": auditPhone} {
				id := fmt.Sprint(outcome, i)
				n.Verify(streams.Request{ID: id, Phone: phone})
				if resp := n.Post("/v1/verifications/"+id+"/feedback", streams.Feedback{Outcome: outcome}); resp.Status != http.StatusAccepted {
					t.Fatalf("feedback: %s", resp)
				}
			}
		}
	}
	tell(0, 5)
	if text := n.Operate("weights"); !strings.Contains(text, "No suggestion") || strings.Contains(text, "providers:") {
		t.Errorf("from 10 cases:\n%s", text)
	}
	tell(5, 32)
	text := n.Operate("weights")
	if !strings.Contains(text, "hlr:\n    countries:\n      GB:\n        weight: 0.02\n") {
		t.Errorf("the provider that sees no swaps should lose its weight:\n%s", text)
	}
	n.Configure(auditAll, text)
	auditExpect(n, 0, "", "check-config", n.ConfigPath)
}
