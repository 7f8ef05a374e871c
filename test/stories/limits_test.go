package stories_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/test/testbed"
)

func wantShrinks(s *testbed.Service, want ...string) {
	s.T.Helper()
	time.Sleep(time.Second)
	var got []string
	for _, r := range audited[records.StorageShrunk](s, records.TypeStorageShrunk) {
		got = append(got, r.Cause+": "+strings.Join(r.Changes, "; "))
	}
	if !slices.Equal(slices.Compact(got), want) {
		s.T.Errorf("the audit log has the shrinks %q, want %q", got, want)
	}
}

func TestOnlyAnAuditedStepShrinksTheStreams(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		traffic(s, 6, time.Millisecond, numbered)
		const small = "retention: {max_verdicts: 4}"
		s.Configure(small)
		s.Restart()
		wantInStream(s, 6)
		if !strings.Contains(s.Logs(), "retention.max_verdicts, in NATS: 2000000 -> 4") {
			s.T.Error("the log does not say that the file asks for less")
		}

		s.Reload(small, "retention: {outcomes: 1h}")
		wantInStream(s, 6)
		outcomes, err := jetStream(s).Stream(s.T.Context(), bus.StreamOutcomes)
		if must(s, err); outcomes.CachedInfo().Config.MaxAge != time.Hour {
			s.T.Errorf("after a reload, outcomes are kept for %v", outcomes.CachedInfo().Config.MaxAge)
		}

		if got := s.Admin(http.MethodPost, admin.ShrinkPath, admin.ShrinkOrder{}); got.Status != http.StatusBadRequest {
			s.T.Errorf("a shrink with no reason gave %s", got)
		}
		if got := s.Admin(http.MethodPost, admin.ShrinkPath, admin.ShrinkOrder{DryRun: true}); !strings.Contains(got.String(), "2000000 -> 4") {
			s.T.Errorf("a dry run gave %s", got)
		}
		wantInStream(s, 6)
		s.Admin(http.MethodPost, admin.ShrinkPath, admin.ShrinkOrder{Reason: "the disks are small"})
		wantInStream(s, 4)
		wantShrinks(s, "reload: retention.outcomes: 168h0m0s -> 1h0m0s",
			"operator: retention.max_verdicts, in NATS: 2000000 -> 4; retention.max_verdicts, in history: no bound -> 4")
		wantLosses(s, nil)
	})
}

func TestAnArchivistThatStartsWithLowerLimitsKeepsTheFleets(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		traffic(s, 5, time.Millisecond, numbered)
		s.Configure("retention: {max_verdicts: 2, verdicts: 5s}")
		a := s.StartArchivist(s.T.TempDir())
		time.Sleep(15 * time.Second)
		wantLookup(s, "id-0", http.StatusOK)
		a.Admin(http.MethodPost, admin.ShrinkPath, admin.ShrinkOrder{Reason: "the contract has changed"})
		wantLookup(s, "id-0", http.StatusNotFound)
	})
}

func TestAnArchivistWithAnOlderConfigKeepsEachTenantsHistory(t *testing.T) {
	const brief, long = "retention: {verdicts: 5s}", "tenants: {acme: {retention: 1h}}"
	testbed.SimulateFleet(t, brief+"\n"+long, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		traffic(s, 2, time.Millisecond, numbered)
		s.Configure(brief)
		a := s.StartArchivist(s.T.TempDir())
		wantKept := func(when string) {
			time.Sleep(12 * time.Second)
			if len(s.Archived("acme", "id-0")[0].Revisions) == 0 {
				s.T.Fatalf("%s, the archive has dropped a verdict that its tenant keeps for an hour", when)
			}
		}
		wantKept("after its start")
		if !strings.Contains(s.Logs(), "tenants.acme.retention: 1h0m0s -> 5s") {
			s.T.Error("the log does not say that the file asks for less")
		}

		bucket, err := jetStream(s).KeyValue(s.T.Context(), "STATE")
		must(s, err)
		must(s, bucket.Delete(s.T.Context(), "limits"))
		time.Sleep(6 * time.Second)
		a.Stop()
		a = s.StartArchivist(a.DataDir)
		wantKept("after NATS lost the limits")

		a.Admin(http.MethodPost, admin.ShrinkPath, admin.ShrinkOrder{Reason: "the contract has changed"})
		wantLookup(s, "id-0", http.StatusNotFound)
	})
}
