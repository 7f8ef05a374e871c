package e2e_test

import (
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestVoiceCallWaitsForAFuserThatHasItsRoute(t *testing.T) {
	t.Parallel()
	w, server := testbed.New(t), bustest.NewServer(t)
	w.Role("fuser", server.URL())
	w.Configure(voiceConfig)
	c := caller{w.Role("ingest", server.URL())}
	c.Eventually("status to show the two configs", func() bool { return strings.Contains(c.Operate("status"), "run 2 different configs") })

	number := callee(0, "0101")
	c.place(number)
	store := jobs.NewStore(server.Connect())
	c.Eventually("the first fuser to have put the call off", func() bool {
		for j, err := range store.List(t.Context(), "call", "acme") {
			return err == nil && j.Attempts > 1 || c.read(callID(number)).State == "completed"
		}
		return false
	})
	w.Role("fuser", server.URL())
	c.expect(number, "confirmed primary:answered")
}
