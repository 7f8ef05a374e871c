package e2e_test

import (
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestOnlyTheExplicitStepDropsReplicas(t *testing.T) {
	t.Parallel()
	cluster := bustest.NewCluster(t)
	b, err := bus.Connect(cluster.URL(), slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	w := testbed.New(t, "nats: {replicas: 3}")
	w.Role("fuser", cluster.URL())
	wantReplicas := func(want int) {
		t.Helper()
		w.Eventually("every stream to have its replicas", func() bool {
			all, err := b.Streams(t.Context())
			for _, info := range all {
				if info.Config.Replicas != want || info.Cluster == nil || len(info.Cluster.Replicas) != want-1 {
					return false
				}
			}
			return err == nil && all["JOBS_WATCH"] != nil // which only a fuser declares
		})
	}

	w.Configure()
	ingest, auditor := w.Role("ingest", cluster.URL()), w.Role("auditor", cluster.URL())
	before := ingest.Verify(streams.Request{ID: "before", Phone: "+4915112345678"})
	wantReplicas(3)

	if got := ingest.Operate("shrink", "--reason", "two nodes are given up"); got != "Lowered:\n  nats.replicas: 3 -> 1\n" {
		t.Errorf("the command printed %q", got)
	}
	wantReplicas(1)
	w.Eventually("a new request to be decided", func() bool {
		return ingest.Post("/v1/verifications", streams.Request{ID: "after", Phone: "+4915112345679"}).Status == http.StatusOK
	})
	if got := ingest.Lookup("before").Verdict(); got.Decision != before.Decision || got.InDoubt {
		t.Errorf("a verdict from before is now %+v", got)
	}
	export := func(recordType string) string {
		return auditor.Admin(http.MethodGet, "/admin/v1/audit/export?type="+recordType, nil).String()
	}
	w.Eventually("the record of it", func() bool { return strings.Contains(export("storage.shrunk"), "nats.replicas: 3 -") })
	if got := export("storage.loss"); strings.Contains(got, `"cause"`) {
		t.Errorf("the step was taken for a loss: %s", got)
	}
}
