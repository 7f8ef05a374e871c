package e2e_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestOnlyServeLowersALimitByStarting(t *testing.T) {
	t.Parallel()
	w := testbed.New(t)
	serve := w.Serve()
	wantKept := func(want string) {
		t.Helper()
		js, err := jetstream.New(serve.Connect(config.ServiceUser, testbed.NATSPassword))
		if err != nil {
			t.Fatal(err)
		}
		outcomes, err := js.Stream(t.Context(), bus.StreamOutcomes)
		if err != nil {
			t.Fatal(err)
		}
		if got := outcomes.CachedInfo().Config.MaxAge.String(); got != want {
			t.Errorf("outcomes are kept for %s, want %s", got, want)
		}
	}
	serve.Stop()
	w.Configure("retention: {outcomes: 2h}")
	serve.Start()
	wantKept("2h0m0s")
	w.Eventually("the record of it", func() bool {
		return strings.Contains(serve.Admin(http.MethodGet, "/admin/v1/audit/export?type=storage.shrunk", nil).String(), `"cause":"restart"`)
	})

	w.Configure("retention: {outcomes: 1h}")
	ingest := w.Role("ingest", serve.NATSURL)
	wantKept("2h0m0s")
	if got := ingest.Operate("shrink", "--reason", "the disks are small"); got != "Lowered:\n  retention.outcomes: 2h0m0s -> 1h0m0s\n" {
		t.Errorf("the command printed %q", got)
	}
	wantKept("1h0m0s")
}
