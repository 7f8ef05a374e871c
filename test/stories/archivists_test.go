package stories_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/archive"
	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/archivist"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// pastWindow is long enough for a verdict to be trimmed.
const pastWindow = history.Window + 15*time.Second

func numbered(i int) streams.Request {
	return streams.Request{ID: fmt.Sprint("id-", i), Phone: german(i)}
}

func swap(s *testbed.Service, i int, swapped bool) {
	var n sim.Number
	if swapped {
		n.SwappedAt = time.Now()
	}
	s.Sim.SetNumber(german(i), n)
}

func verdictStream(s *testbed.Service) jetstream.Stream {
	s.T.Helper()
	js, err := jetstream.New(s.ConnectAsService())
	if err != nil {
		s.T.Fatal(err)
	}
	stream, err := js.Stream(s.T.Context(), bus.StreamVerdicts)
	if err != nil {
		s.T.Fatal(err)
	}
	return stream
}

func wantInStream(s *testbed.Service, want uint64) {
	s.T.Helper()
	probes := bus.FillerSubject(bus.StreamVerdicts)
	state := succeed(verdictStream(s).Info(s.T.Context(), jetstream.WithSubjectFilter(probes))).State
	if got := state.Msgs - state.Subjects[probes]; got != want {
		s.T.Fatalf("the stream holds %d messages, want %d", got, want)
	}
}

func wantLookup(s *testbed.Service, id string, status int) testbed.Response {
	s.T.Helper()
	got := s.Lookup(id)
	if got.Status != status {
		s.T.Fatalf("the look-up of %s gave %s, want %d", id, got, status)
	}
	return got
}

func wantAlerts(s *testbed.Service, key string, firing, resolved int) {
	s.T.Helper()
	if f, r := len(alerts(s, "firing", key)), len(alerts(s, "resolved", key)); f != firing || r != resolved {
		s.T.Errorf("%s fired %d times and ended %d times, want %d and %d", key, f, r, firing, resolved)
	}
}

func TestAVerdictOutlivesTheWindowAndLastsAsLongAsItsTenantKeepsIt(t *testing.T) {
	testbed.Simulate(t, "retention: {verdicts: 10s}\ntenants: {acme: {retention: 2m}}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		asOther := func(method, path string, body any) testbed.Response {
			return s.Send(method, s.URL+path, testbed.OtherKey, body)
		}
		first := s.Post("/v1/verifications", numbered(1))
		asOther(http.MethodPost, "/v1/verifications", numbered(2))
		time.Sleep(history.Window - time.Second)
		wantInStream(s, 2)
		if got := asOther(http.MethodGet, "/v1/verifications/id-2", nil); got.Status != http.StatusNotFound {
			s.T.Errorf("past its tenant's retention, a verdict gave %s", got)
		}

		time.Sleep(16 * time.Second)
		wantInStream(s, 0)
		for _, got := range []testbed.Response{s.Lookup("id-1"), s.Post("/v1/verifications", numbered(1))} {
			if got.String() != first.String() {
				s.T.Errorf("got %s, want %s", got, first)
			}
		}
		if got := s.Post("/v1/verifications", streams.Request{ID: "id-1", Phone: german(3)}); got.Status != http.StatusConflict {
			s.T.Errorf("another use of the id gave %s", got)
		}
		if calls := s.Sim.CallsAbout(sim.HLR, german(1)); calls != 1 {
			s.T.Errorf("the HLR was paid %d times", calls)
		}

		time.Sleep(80 * time.Second)
		wantLookup(s, "id-1", http.StatusNotFound)
		if v := s.Verify(streams.Request{ID: "id-1", Phone: german(3)}); v.Phone != german(3) || s.Lookup("id-1").Verdict().Phone != german(3) {
			s.T.Errorf("the id was not free again: %+v", v)
		}
		wantAlerts(s, "", 0, 0)
	})
}

func TestATrimStopsTheStreamsWritersOnlyOnce(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		purges := succeed(s.ConnectAsService().SubscribeSync("$JS.API.STREAM.PURGE." + bus.StreamVerdicts))
		js := jetStream(s)
		time.Sleep(time.Second)
		for n := range 1500 {
			_, revision := archivetest.Verdict(n, time.Now())
			succeed(js.PublishMsg(s.T.Context(), revision.Msg()))
		}
		time.Sleep(pastWindow)
		wantInStream(s, 0)
		if count, _, err := purges.Pending(); count != 1 || err != nil {
			s.T.Errorf("the stream was purged %d times (%v)", count, err)
		}
	})
}

func TestAHoldIsRevisedAfterItsFirstVerdictHasLeftTheStream(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		setSwapProviders(s, down)
		s.Verify(numbered(1))
		s.Verify(numbered(2))
		time.Sleep(pastWindow)
		wantInStream(s, 0)
		settle := map[string]any{"tenant": "acme", "id": "id-2", "decision": "deny", "reason": "not the customer", "revision": 1}
		if got := s.Admin(http.MethodPost, "/admin/v1/holds/settle", settle); got.Status != http.StatusOK {
			s.T.Fatalf("the settlement gave %s", got)
		}
		setSwapProviders(s, fast)
		time.Sleep(2 * time.Minute)
		wantInStream(s, 0)
		for id, want := range map[string]string{"id-1": "2 allow recheck", "id-2": "2 deny operator"} {
			if v := s.Lookup(id).Verdict(); fmt.Sprint(v.Revision, " ", v.Decision, " ", v.Cause) != want {
				s.T.Errorf("%s is %+v, want %s", id, v, want)
			}
		}
		if sent := testbed.Events[streams.Verdict](s, "verification.decided"); len(sent) != 4 {
			s.T.Errorf("the webhooks were %+v", sent)
		}
	})
}

func TestAFleetWithNoArchivistKeepsVerdictsInTheStream(t *testing.T) {
	testbed.SimulateFleet(t, "retention: {max_verdicts: 3}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		traffic(s, 4, time.Second, numbered)
		time.Sleep(pastWindow)
		wantLookup(s, "id-0", http.StatusNotFound)
		wantLookup(s, "id-1", http.StatusOK)
		wantAlerts(s, "", 0, 0)

		// An archivist takes in what is there, and only the archive is then bounded.
		s.StartArchivist(s.T.TempDir())
		time.Sleep(pastWindow)
		wantInStream(s, 0)
		wantLookup(s, "id-1", http.StatusOK)
		traffic(s, 5, 0, func(i int) streams.Request { return numbered(10 + i) })
		wantInStream(s, 5)
		time.Sleep(10 * time.Second)
		wantLookup(s, "id-1", http.StatusNotFound)
		wantAlerts(s, "", 0, 0)
	})
}

func TestHistoryOutlivesItsArchivists(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		one, two := s.StartArchivist(s.T.TempDir()), s.StartArchivist(s.T.TempDir())
		first := s.Post("/v1/verifications", numbered(1))
		time.Sleep(pastWindow)
		wantInStream(s, 0)

		thaw := two.Freeze()
		for range 20 {
			began := time.Now()
			if got := s.Post("/v1/verifications", numbered(1)); got.String() != first.String() || time.Since(began) > 60*time.Millisecond {
				s.T.Fatalf("beside a frozen archivist, a repeat gave %s after %s", got, time.Since(began))
			}
		}
		thaw()
		two.Stop()
		s.Verify(numbered(2))
		time.Sleep(75 * time.Second)
		wantInStream(s, 1) // for the one that is away
		wantAlerts(s, "archivist_behind", 1, 0)

		one.Stop()
		empty := s.StartArchivist(s.T.TempDir())
		s.Verify(numbered(3))
		time.Sleep(10 * time.Second)
		wantLookup(s, "id-1", http.StatusServiceUnavailable)
		wantLookup(s, "never-used", http.StatusServiceUnavailable)
		wantLookup(s, "id-3", http.StatusOK)
		wantAlerts(s, "history_unavailable", 1, 0)
		if why := empty.Readiness(); !strings.Contains(why, "no other archivist answers") {
			s.T.Errorf("an empty archivist says %s", why)
		}

		two = s.StartArchivist(two.DataDir)
		s.Eventually("the copy", empty.Ready)
		two.Stop()
		time.Sleep(10 * time.Second)
		if got := wantLookup(s, "id-1", http.StatusOK); got.String() != first.String() {
			s.T.Errorf("the copy gave %s, want %s", got, first)
		}
		wantLookup(s, "never-used", http.StatusNotFound)
		wantAlerts(s, "history_unavailable", 1, 1)

		// The two that are away are given up, and one that returns after that has to copy.
		time.Sleep(bus.ArchivistTimeout + 15*time.Second)
		wantInStream(s, 0)
		one = s.StartArchivist(one.DataDir)
		s.Eventually("the copy", one.Ready)
		empty.Stop()
		for i := 1; i <= 3; i++ {
			wantLookup(s, numbered(i).ID, http.StatusOK)
		}
		if losses := audited[records.StorageLoss](s, records.TypeStorageLoss); len(losses) > 0 {
			s.T.Errorf("losses were recorded: %+v", losses)
		}
	})
}

func TestVerificationsDoNotWaitForArchivistsThatAreAllFrozen(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		a := s.StartArchivist(s.T.TempDir())
		first := s.Post("/v1/verifications", numbered(0))
		time.Sleep(pastWindow)
		thaw := a.Freeze()
		s.Verify(numbered(1))
		for i := 2; i < 10; i++ {
			began := time.Now()
			if s.Verify(numbered(i)); time.Since(began) > 25*time.Millisecond {
				s.T.Fatalf("request %d took %s", i, time.Since(began))
			}
			time.Sleep(300 * time.Millisecond)
		}
		wantLookup(s, "id-0", http.StatusServiceUnavailable)
		thaw()
		time.Sleep(time.Second)
		if got := s.Post("/v1/verifications", numbered(0)); got.String() != first.String() {
			s.T.Errorf("a repeat gave %s, want %s", got, first)
		}
	})
}

func TestARepeatIsNotDecidedAfreshBecauseOneIngestHearsNoArchivist(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.StartArchivist(s.T.TempDir())
		deaf := s.StartIngest()
		first := []string{s.Post("/v1/verifications", numbered(0)).String(), s.Post("/v1/verifications", numbered(1)).String()}
		time.Sleep(pastWindow)
		defer deaf.DelayAll("fl.history.")()
		for i, want := range first { // the first question times out, and the second is not even sent
			if got := deaf.Post("/v1/verifications", numbered(i)); got.String() != want {
				s.T.Errorf("repeat %d gave %s, want %s", i, got, want)
			}
		}
		other := numbered(2)
		other.ID = "id-0"
		if got := deaf.Post("/v1/verifications", other); got.Status != http.StatusConflict {
			s.T.Errorf("another request with the id gave %s", got)
		}
		time.Sleep(15 * time.Second)
		wantAlerts(s, "history_duplicates", 0, 0)
	})
}

func TestARepeatThatIsDecidedAfreshCanOnlyAddAVeto(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		a := s.StartArchivist(s.T.TempDir())
		swap(s, 2, true)
		s.Verify(numbered(1))
		denial := s.Post("/v1/verifications", numbered(2))
		time.Sleep(pastWindow)
		a.Stop()

		swap(s, 1, true)
		swap(s, 2, false)
		if one, two := s.Verify(numbered(1)), s.Verify(numbered(2)); one.Decision != "deny" || two.Decision != "allow" {
			s.T.Fatalf("decided afresh, they gave %s and %s", one.Decision, two.Decision)
		}
		s.StartArchivist(a.DataDir)
		time.Sleep(15 * time.Second)
		if v := s.Lookup("id-1").Verdict(); v.Revision != 2 || v.Decision != "deny" || v.Cause != "late_answer" {
			s.T.Errorf("the new veto gave %+v", v)
		}
		if got := s.Lookup("id-2"); got.String() != denial.String() {
			s.T.Errorf("the denial became %s", got)
		}
		sent := testbed.Events[streams.Verdict](s, "verification.decided")
		if last := sent[len(sent)-1]; last.ID != "id-1" || last.Revision != 2 || last.Decision != "deny" {
			s.T.Errorf("the last webhook was %+v", last)
		}
		wantAlerts(s, "history_duplicates", 1, 0)
	})
}

func TestAnOperatorIsNotShownPartOfAnIDsRevisionsAsAll(t *testing.T) {
	testbed.SimulateFleet(t, closed, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		setSwapProviders(s, down)
		a := s.StartArchivist(s.T.TempDir())
		s.Verify(numbered(1))
		time.Sleep(pastWindow)
		a.Stop()
		settle := map[string]any{"tenant": "acme", "id": "id-1", "decision": "deny", "reason": "not the customer", "revision": 1}
		if got := s.Admin(http.MethodPost, "/admin/v1/holds/settle", settle); got.Status != http.StatusOK {
			s.T.Fatalf("with no archivist, the settlement gave %s", got)
		}
		got := s.Admin(http.MethodPost, "/admin/v1/history/search", map[string]string{"tenant": "acme", "id": "id-1"})
		if got.Status != http.StatusServiceUnavailable {
			s.T.Errorf("got %s", got)
		}
	})
}

func TestAFrozenFuserDoesNotReplaceAFirstVerdict(t *testing.T) {
	for name, c := range map[string]struct {
		frozenSeesSwap bool
		want           []string
	}{
		"its allow is dropped":        {false, []string{"1 deny"}},
		"its veto is a next revision": {true, []string{"1 allow", "2 deny"}},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Simulate(t, "", func(s *testbed.Service) {
				s.Sim.Set(sim.All, sim.All, fast)
				s.StopFuser()
				freeze := s.StartFuserToFreeze()
				swap(s, 1, c.frozenSeesSwap)
				s.Submit(numbered(1))
				time.Sleep(10 * time.Millisecond) // its lookups have started
				thaw := freeze()
				time.Sleep(time.Second)
				swap(s, 1, !c.frozenSeesSwap)
				s.StartFuser()
				s.Await("id-1", 1)
				time.Sleep(pastWindow)
				wantInStream(s, 0)

				thaw()
				time.Sleep(10 * time.Second)
				wantInStream(s, 1) // it did store a first revision
				describe := func(v streams.Verdict) string { return fmt.Sprint(v.Revision, " ", v.Decision) }
				if got := describe(s.Lookup("id-1").Verdict()); got != c.want[len(c.want)-1] {
					s.T.Errorf("a look-up gave %s", got)
				}
				announced := map[string]bool{}
				for _, v := range testbed.Events[streams.Verdict](s, "verification.decided") {
					announced[describe(v)] = true
				}
				for _, want := range c.want {
					if !announced[want] || len(announced) != len(c.want) {
						s.T.Errorf("announced were %v, want %v", announced, c.want)
					}
				}
			})
		})
	}
}

func TestAFrozenFusersAllowIsNotServedWhileNoArchivistAnswers(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		a := s.StartArchivist(s.T.TempDir())
		s.StopFuser()
		freeze := s.StartFuserToFreeze()
		s.Submit(numbered(1))
		time.Sleep(10 * time.Millisecond) // its lookups have started
		thaw := freeze()
		time.Sleep(time.Second)
		swap(s, 1, true)
		s.StartFuser()
		s.Await("id-1", 1)
		time.Sleep(pastWindow)
		thaw()
		time.Sleep(10 * time.Second)
		wantInStream(s, 1)

		a.Stop()
		wantLookup(s, "id-1", http.StatusServiceUnavailable)
		s.StartArchivist(a.DataDir)
		if v := s.Await("id-1", 1); v.Decision != "deny" {
			s.T.Errorf("the denial became %+v", v)
		}
	})
}

func TestARestoredArchivistReportsWhatItLostAndErasesAgain(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		a := s.StartArchivist(s.T.TempDir())
		traffic(s, 2, 0, numbered)
		backup := a.Admin(http.MethodPost, "/admin/v1/history/backup", nil)
		s.Verify(numbered(2))
		erase := map[string]string{"phone": german(1), "reason": "she asked"}
		if got := s.Admin(http.MethodPost, "/admin/v1/history/erase", erase); got.Status != http.StatusOK {
			s.T.Fatalf("the erasure gave %s", got)
		}
		time.Sleep(3 * time.Minute)
		wantInStream(s, 0)
		s.Verify(numbered(3))
		a.Stop()

		dir := s.T.TempDir()
		if err := archivist.Restore(bytes.NewReader(backup.Body), dir, slog.New(slog.DiscardHandler)); err != nil {
			s.T.Fatal(err)
		}
		a = s.StartArchivist(dir)
		s.Eventually("the restored archivist to serve", a.Ready)
		time.Sleep(15 * time.Second)
		for i, status := range []int{http.StatusOK, http.StatusNotFound, http.StatusNotFound, http.StatusOK} {
			wantLookup(s, numbered(i).ID, status)
		}
		if kept := a.Metric("fuseline_history_verifications"); kept != 2 {
			s.T.Errorf("the archive holds %v verifications", kept)
		}
		losses := audited[records.StorageLoss](s, records.TypeStorageLoss)
		if len(losses) != 1 || losses[0].Stream != "VERDICTS" || losses[0].Missing < 2 {
			s.T.Errorf("the losses are %+v", losses)
		}
		wantAlerts(s, "storage_loss/VERDICTS", 1, 0)

		// It was told to accept that loss, and no later one.
		a.Stop()
		reopened, err := archive.Open(archivist.Folder(dir), archive.Options{Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			s.T.Fatal(err)
		}
		defer reopened.Close()
		if reopened.AcceptsLoss() {
			s.T.Error("it would accept another loss")
		}
	})
}

func TestVerdictsThatLeaveTheStreamUnreadAreReportedAsLost(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		a := s.StartArchivist(s.T.TempDir())
		s.Verify(numbered(9))
		a.Stop()
		traffic(s, 3, 0, numbered)
		if err := verdictStream(s).Purge(s.T.Context()); err != nil {
			s.T.Fatal(err)
		}
		s.StartArchivist(a.DataDir)
		time.Sleep(15 * time.Second)
		wantLookup(s, "id-9", http.StatusOK)
		// The archivist lacks three, and the stream has lost four. Whoever finds it first gives the size.
		if losses := audited[records.StorageLoss](s, records.TypeStorageLoss); len(losses) != 1 || losses[0].Missing != 3 && losses[0].Missing != 4 {
			s.T.Errorf("the losses are %+v", losses)
		}
		wantAlerts(s, "storage_loss/VERDICTS", 1, 0)
	})
}

func TestARepeatThatIsDecidedAfreshAndRecheckedDoesNotLiftADenial(t *testing.T) {
	testbed.SimulateFleet(t, closed, func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		a := s.StartArchivist(s.T.TempDir())
		swap(s, 1, true)
		denial := s.Post("/v1/verifications", numbered(1))
		time.Sleep(pastWindow)
		a.Stop()

		s.StopFuser() // its cache remembers the swap
		s.StartFuser()
		swap(s, 1, false)
		setSwapProviders(s, down)
		s.Verify(numbered(1))
		setSwapProviders(s, fast)
		if v := s.Await("id-1", 2); v.Decision != "allow" {
			s.T.Fatalf("the recheck gave %+v", v)
		}
		s.StartArchivist(a.DataDir)
		time.Sleep(15 * time.Second)
		if got := s.Lookup("id-1"); got.String() != denial.String() {
			s.T.Errorf("the denial became %s", got)
		}
	})
}

func TestAnExpiredIDIsFreeWhileTheStreamStillHasItsVerdict(t *testing.T) {
	testbed.Simulate(t, "tenants: {acme: {retention: 2s}}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Verify(numbered(1))
		s.Verify(numbered(2))
		time.Sleep(3 * time.Second)
		if got := s.Submit(streams.Request{ID: "id-1", Phone: german(3)}); got.Status != http.StatusAccepted {
			s.T.Errorf("another use of the id gave %s", got)
		}
		swap(s, 2, true)
		s.Submit(numbered(2))
		if v := s.Verify(numbered(2)); v.Decision != "deny" {
			s.T.Errorf("a repeat of the new request was given the expired verdict: %+v", v)
		}
	})
}

func TestSmallLimitsTakeNothingFromTheStreamThatAnArchivistHasYetToRead(t *testing.T) {
	for limit, up := range map[string]time.Duration{"verdicts: 2s": 10 * time.Second, "max_verdicts: 3": time.Second} {
		t.Run(limit, func(t *testing.T) {
			testbed.SimulateFleet(t, "retention: {"+limit+"}", func(s *testbed.Service) {
				s.Sim.Set(sim.All, sim.All, fast)
				a := s.StartArchivist(s.T.TempDir())
				s.Verify(numbered(9))
				time.Sleep(up)
				a.Stop()
				traffic(s, 5, time.Second, numbered)
				s.StartArchivist(a.DataDir)
				time.Sleep(15 * time.Second)
				wantLookup(s, "id-0", http.StatusNotFound)
				if losses := audited[records.StorageLoss](s, records.TypeStorageLoss); len(losses) > 0 {
					s.T.Errorf("losses were recorded: %+v", losses)
				}
			})
		})
	}
}

func TestAnErasureExcusesOnlyTheMessagesThatItWiped(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		one, two := s.StartArchivist(s.T.TempDir()), s.StartArchivist(s.T.TempDir())
		s.Verify(numbered(9))
		awayFor := func(lost, erased int) []records.StorageLoss {
			two.Stop()
			if lost > 0 {
				traffic(s, lost, 0, numbered)
				time.Sleep(time.Second)
				if err := verdictStream(s).Purge(s.T.Context()); err != nil {
					s.T.Fatal(err)
				}
			}
			s.Verify(numbered(erased))
			erase := map[string]string{"phone": german(erased), "reason": "she asked"}
			if got := one.Admin(http.MethodPost, "/admin/v1/history/erase", erase); got.Status != http.StatusOK {
				s.T.Fatalf("the erasure gave %s", got)
			}
			two = s.StartArchivist(two.DataDir)
			time.Sleep(15 * time.Second)
			return audited[records.StorageLoss](s, records.TypeStorageLoss)
		}
		if losses := awayFor(0, 10); len(losses) > 0 {
			s.T.Errorf("an erasure was taken for a loss: %+v", losses)
		}
		if losses := awayFor(3, 11); len(losses) != 1 {
			s.T.Errorf("three verdicts were lost before an erasure, and the losses are %+v", losses)
		}
	})
}

func TestWhatACopyLeftBehindIsRemoved(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		dir := s.T.TempDir()
		left := archivist.Folder(dir) + ".replaced"
		if err := os.Mkdir(left, 0o700); err != nil {
			s.T.Fatal(err)
		}
		s.Eventually("the archivist", s.StartArchivist(dir).Ready)
		if _, err := os.Stat(left); err == nil {
			s.T.Error("an old archive stays, where no erasure reaches it")
		}
	})
}
