package stories_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func succeed[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// reshape changes a stream's config behind the service's back, until mend is called.
func reshape(s *testbed.Service, stream string, change func(*jetstream.StreamConfig)) (mend func()) {
	js := succeed(jetstream.New(s.ConnectAsService()))
	original := succeed(js.Stream(s.T.Context(), stream)).CachedInfo().Config
	changed := original
	change(&changed)
	succeed(js.UpdateStream(s.T.Context(), changed))
	return func() { succeed(js.UpdateStream(s.T.Context(), original)) }
}

// refuseWrites is what a server at its max_file_store does.
func refuseWrites(s *testbed.Service, stream string) (mend func()) {
	return reshape(s, stream, func(c *jetstream.StreamConfig) { c.MaxMsgSize = 1 })
}

// swallowWrites is what a leader that has just died does, and a server after a failed write.
func swallowWrites(s *testbed.Service, stream string) (mend func()) {
	return reshape(s, stream, func(c *jetstream.StreamConfig) {
		conn := s.ConnectAsService()
		for _, subject := range c.Subjects {
			succeed(conn.Subscribe(subject, func(*nats.Msg) {}))
		}
		c.Subjects = []string{"elsewhere"}
	})
}

// pauseLane is a lane whose consumer has no leader: it takes orders and hands out none.
func pauseLane(s *testbed.Service, stream string) (mend func()) {
	js := succeed(jetstream.New(s.ConnectAsService()))
	succeed(js.PauseConsumer(s.T.Context(), stream, "p1", time.Now().Add(time.Hour)))
	return func() { succeed(js.ResumeConsumer(s.T.Context(), stream, "p1")) }
}

func TestAStorageOutageIsNeverTakenForOverload(t *testing.T) {
	for _, c := range []struct {
		name, stream string
		fault        func(*testbed.Service, string) func()
	}{
		{"the lanes do not answer", bus.StreamLanes, swallowWrites},
		{"the verdicts do not answer", bus.StreamVerdicts, swallowWrites},
		{"a lane hands out nothing", bus.StreamLanes, pauseLane},
	} {
		t.Run(c.name, func(t *testing.T) {
			// With few seats, a little traffic fills the gate as a lot does at the default.
			testbed.Simulate(t, "providers: {twilio: {max_concurrent: 40}, vonage: {max_concurrent: 40}, hlr: {max_concurrent: 40}}", func(s *testbed.Service) {
				slowCarriers(s, 0.6)
				const perSecond, begins, ends, recovered, seconds = 20, 1, 5, 9, 11
				var (
					mend     func()
					callers  sync.WaitGroup
					mu       sync.Mutex
					statuses [seconds]map[int]int
				)
				for second := range seconds {
					statuses[second] = map[int]int{}
					switch second {
					case begins:
						mend = c.fault(s, c.stream)
					case ends:
						mend()
					}
					for i := second * perSecond; i < (second+1)*perSecond; i++ {
						callers.Go(func() {
							status := s.Post("/v1/verifications", streams.Request{ID: fmt.Sprint(i), Phone: german(i)}).Status
							mu.Lock()
							defer mu.Unlock()
							statuses[second][status]++
						})
						time.Sleep(time.Second / perSecond)
					}
				}
				callers.Wait()
				unavailable := 0
				for second, got := range statuses {
					unavailable += got[http.StatusServiceUnavailable]
					if got[http.StatusTooManyRequests] > 0 || second >= recovered && got[http.StatusOK] != perSecond {
						s.T.Fatalf("second %d is wrong; the statuses by second are %v", second, statuses)
					}
				}
				if unavailable == 0 {
					s.T.Errorf("nobody got a 503; the statuses by second are %v", statuses)
				}
			})
		})
	}
}

func TestVerdictsThatCannotBeStoredAreNotBought(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		mend := refuseWrites(s, bus.StreamVerdicts)
		s.Submit(streams.Request{ID: "first", Phone: german(1)})
		time.Sleep(5 * time.Second)

		if resp := s.Submit(streams.Request{Phone: german(2)}); resp.Status != http.StatusServiceUnavailable {
			s.T.Errorf("a request got %s", resp)
		}
		if ready := s.Admin(http.MethodGet, "/readyz", nil); ready.Status != http.StatusServiceUnavailable || !strings.Contains(ready.String(), bus.StreamVerdicts) {
			s.T.Errorf("the ingest, which writes no verdicts, has /readyz %s", ready)
		}
		if s.Metric("fuseline_storage_failing") != 1 || !strings.Contains(s.Logs(), `does not store what it is sent" role=fuser stream=VERDICTS`) {
			s.T.Error("the metric or the log does not show it")
		}
		time.Sleep(10 * time.Second)
		if fired := alerts(s, "firing", "storage_failing"); len(fired) != 1 {
			s.T.Errorf("two processes raised %v", fired)
		}

		mend()
		time.Sleep(time.Second)
		s.Verify(streams.Request{Phone: german(3)})
		s.Await("first", 1)
		if calls := []int{s.Sim.CallsAbout(sim.Twilio, german(1)), s.Sim.CallsAbout(sim.Twilio, german(2))}; !slices.Equal(calls, []int{1, 0}) {
			s.T.Errorf("the accepted and the refused request cost %v calls", calls)
		}
		s.Eventually("the alert to end, and to be in the audit log", func() bool {
			return len(alerts(s, "resolved", "storage_failing")) == 1 && slices.ContainsFunc(audited[records.Condition](s, records.TypeCondition),
				func(c records.Condition) bool { return c.Key == "storage_failing" && !c.Firing })
		})
		if !s.Ready() || s.Metric("fuseline_storage_failing") != 0 {
			s.T.Error("it still shows the fault")
		}
	})
}

func TestAFuserThatCannotStoreTakesNoOrdersAndStopsPromptly(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.Twilio, sim.All, fast)
		mendVerdicts := refuseWrites(s, bus.StreamVerdicts)
		s.Submit(streams.Request{ID: "bought", Phone: german(2)})
		mendLane := pauseLane(s, bus.StreamLanes)
		s.Submit(streams.Request{ID: "waiting", Phone: german(3)})
		time.Sleep(time.Second)
		mendLane()
		time.Sleep(5 * time.Second)
		if calls := s.Sim.CallsAbout(sim.Twilio, german(3)); calls != 0 {
			s.T.Errorf("the waiting order cost %d calls", calls)
		}
		began := time.Now()
		if s.StopFuser(); time.Since(began) > 5*time.Second {
			s.T.Errorf("the fuser took %s to stop", time.Since(began))
		}
		mendVerdicts()
		s.StartFuser()
		s.Await("bought", 1)
		s.Await("waiting", 1)
	})
}

func TestARefusedRecordHoldsUpNoDenial(t *testing.T) {
	for name, fault := range map[string]func(*testbed.Service, string) func(){"refused": refuseWrites, "not answered": swallowWrites} {
		t.Run(name, func(t *testing.T) {
			testbed.Simulate(t, "", func(s *testbed.Service) {
				mend := fault(s, bus.StreamRecords)
				s.Sim.SetNumber(german(1), sim.Number{SwappedAgo: time.Hour})
				s.Verify(streams.Request{ID: "denied", Phone: german(1)})
				denials := func() int { return len(testbed.Events[streams.Verdict](s, "verification.decided")) }
				if time.Sleep(time.Second); denials() != 1 {
					s.T.Fatalf("%d webhooks after a second", denials())
				}
				if time.Sleep(15 * time.Second); denials() != 1 || len(alerts(s, "firing", "stream_failing")) != 1 || !s.Ready() {
					s.T.Errorf("%d webhooks, alerts %v, ready %t", denials(), alerts(s, "firing", ""), s.Ready())
				}

				s.KillFuser()
				mend()
				s.StartFuser()
				s.Eventually("the denial's record", func() bool {
					return slices.ContainsFunc(audited[records.Verdict](s, records.TypeVerdict), func(v records.Verdict) bool { return v.ID == "denied" })
				})
			})
		})
	}
}

func TestAProcessWithoutNATSSaysSo(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		mend := s.CutFuserOff()
		if time.Sleep(13 * time.Second); len(alerts(s, "firing", "nats_away")) != 1 {
			s.T.Errorf("the alerts are %v", alerts(s, "firing", ""))
		}
		mend()
		s.Eventually("the alert to end", func() bool { return len(alerts(s, "resolved", "nats_away")) == 1 })
	})
}
