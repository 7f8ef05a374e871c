package alerts

import (
	"context"
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/node/nodetest"
)

func TestAFuserThatWasCutOffLeavesTheNextNoticeUnsent(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	withUnsent := func(id string) *jobs.Job {
		j := &jobs.Job{Kind: kindIncident, Key: "slo"}
		must((&incident{Key: j.Key, Unsent: &Notice{ID: id}}).into(j))
		return j
	}
	env := nodetest.Env(t, bustest.NewServer(t), nil)
	store, err := jobs.Open(t.Context(), env)
	must(err)
	m := &Manager{env: env, store: store, notify: func(context.Context, Notice, string) error { return nil }}

	// Another fuser has sent the first notice and made the second.
	must(store.Create(t.Context(), *withUnsent("second")))
	_, err = m.advance(t.Context(), withUnsent("first"))
	must(err)

	j, err := store.Get(t.Context(), kindIncident, "", "slo")
	must(err)
	in, err := incidentOf(&j)
	must(err)
	if in.Unsent == nil {
		t.Error("the second notice is marked as sent")
	}
}
