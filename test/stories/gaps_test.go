package stories_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAnErasureExcusesNoOtherHoleOfTheSameSize(t *testing.T) {
	for _, lost := range []bool{false, true} {
		t.Run(fmt.Sprint("lost=", lost), func(t *testing.T) {
			testbed.SimulateFleet(t, historyKeys, func(s *testbed.Service) {
				s.Sim.Set(sim.All, sim.All, fast)
				one, two := s.StartArchivist(s.T.TempDir()), s.StartArchivist(s.T.TempDir())
				s.Verify(numbered(0))
				cursor := pageIn(s.T, postAs(s, testbed.Key, feedRoute, `{}`)).Next
				time.Sleep(time.Second)
				two.Stop()
				s.Verify(numbered(1))
				time.Sleep(time.Second)
				if stream := verdictStream(s); lost {
					must(s, stream.DeleteMsg(s.T.Context(), stream.CachedInfo().State.LastSeq))
				}
				s.Verify(numbered(2))
				s.Verify(numbered(3))
				erase(s, streams.Erasure{Phone: german(3)}, 1)
				one.Stop()
				s.Eventually("the archivist that was away", s.StartArchivist(two.DataDir).Ready)

				page := postAs(s, testbed.Key, feedRoute, fmt.Sprintf(`{"after": %q}`, cursor))
				if lost {
					wantRefusal(s.T, "a feed across the hole", page, streams.CodeCursorExpired)
				} else {
					wantPage(s.T, "the feed", page, "id-1/1 id-2/1")
				}
			})
		})
	}
}

func TestAnErasureThatIsLostTakesTheVerdictJustBeforeIt(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		a := s.StartArchivist(s.T.TempDir())
		s.Verify(numbered(0))
		a.Stop()
		s.Verify(numbered(1))

		ctx, b := s.T.Context(), s.Bus()
		ledger := history.NewClient(b).Ledger
		b.State = succeed(jetStream(s).KeyValue(ctx, "STATE"))
		must(s, ledger.Prepare(ctx))
		erasure := succeed(ledger.Add(ctx, history.PhoneToken("acme", german(1))))
		must(s, verdictStream(s).DeleteMsg(ctx, succeed(b.Append(ctx, succeed(erasure.Msg())))))
		s.Verify(numbered(2))

		a = s.StartArchivist(a.DataDir)
		time.Sleep(15 * time.Second)
		wantLookup(s, "id-2", http.StatusOK)
		if kept := a.Metric("fuseline_history_verifications"); kept != 2 {
			s.T.Errorf("the archive holds %v verifications, want the 2 that were not erased", kept)
		}
	})
}

func TestAnArchivistLearnsOfALostEndThatItHadNotRead(t *testing.T) {
	testbed.SimulateFleet(t, historyKeys, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		one, two := s.StartArchivist(s.T.TempDir()), s.StartArchivist(s.T.TempDir())
		s.Verify(numbered(0))
		s.Verify(numbered(1))
		s.Eventually("the trim", func() bool { return verdictStream(s).CachedInfo().State.Msgs == 0 })
		s.Verify(numbered(2))
		cursor := pageIn(s.T, postAs(s, testbed.Key, feedRoute, `{}`)).Next
		time.Sleep(time.Second)
		two.Stop()
		rollBack := keepMessages(s, bus.StreamVerdicts)
		s.Verify(numbered(3))
		erase(s, streams.Erasure{Phone: german(1)}, 1)
		time.Sleep(3 * time.Second) // the marks pass them
		one.Stop()
		s.CrashAnd(rollBack)
		s.Verify(numbered(4))

		two = s.StartArchivist(two.DataDir)
		s.Eventually("the archivist that was away", two.Ready)
		wantRefusal(s.T, "a feed across the lost end", postAs(s, testbed.Key, feedRoute, fmt.Sprintf(`{"after": %q}`, cursor)), streams.CodeCursorExpired)
		s.Eventually("the erasure", func() bool { return two.Metric("fuseline_history_verifications") == 3 })
		afresh := postAs(s, testbed.Key, feedRoute, `{}`)
		wantPage(s.T, "the feed from its start", afresh, "id-0/1 id-2/1 id-4/1")
		s.Verify(numbered(5))
		wantPage(s.T, "the feed from there", postAs(s, testbed.Key, feedRoute, fmt.Sprintf(`{"after": %q}`, pageIn(s.T, afresh).Next)), "id-5/1")
	})
}
