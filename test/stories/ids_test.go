package stories_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/deliver"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func askOrSubmit(c *testbed.Caller, r streams.Request, waits bool) testbed.Response {
	if waits {
		return c.Post("/v1/verifications", r)
	}
	return c.Submit(r)
}

// A second request under an id is held up at one of its messages, while the first
// goes from its lane to its verdict or its hold.
func TestAnIDIsDecidedOnceWhereverItsSecondUseIsHeldUp(t *testing.T) {
	const reads = "$JS.API.DIRECT.GET."
	uses := map[string]streams.Request{
		"repeat": {}, "other number": {Phone: "+4915123999999"}, "other lane": {Class: "p3"}, "other stream": {Class: "p0"},
	}
	for _, decision := range []string{"allow", "hold"} {
		t.Run(decision, func(t *testing.T) {
			testbed.Simulate(t, closed+"\nbreaker: {min_calls: 10000, streak: {failures: 0}}", func(s *testbed.Service) {
				s.Sim.Set(sim.All, sim.All, fast)
				if decision == "hold" {
					setSwapProviders(s, down)
				}
				second, n := s.StartIngest(), 0
				for _, message := range []string{reads + "LANES", reads + "JOBS_HOLD", reads + "VERDICTS", "fl.lane."} {
					for name, use := range uses {
						for _, waits := range []bool{true, false} {
							for _, firstIsQueued := range []bool{true, false} {
								if firstIsQueued && message == "fl.lane." && name == "other stream" {
									continue // it is refused before it writes
								}
								n++
								what := fmt.Sprintf("%s, held up at %s (waits: %t, the first is queued: %t)", name, message, waits, firstIsQueued)
								first := streams.Request{ID: fmt.Sprint(n), Phone: german(n)}
								if use.ID = first.ID; name != "other number" {
									use.Phone = first.Phone
								}
								got, verdict := race(s, second, first, use, message, waits, firstIsQueued)

								want := http.StatusConflict
								if name == "repeat" {
									want = map[bool]int{true: http.StatusOK, false: http.StatusAccepted}[waits]
								}
								if got.Status != want || want == http.StatusOK && got.String() != verdict.String() {
									s.T.Errorf("%s: got %s, want %d with %s", what, got, want, verdict)
								}
								if now := s.Lookup(first.ID); now.String() != verdict.String() || now.Verdict().Decision != decision {
									s.T.Errorf("%s: the verdict is %s, and was %s", what, now, verdict)
								}
								if calls := s.Sim.CallsAbout(sim.HLR, first.Phone) + s.Sim.CallsAbout(sim.HLR, uses["other number"].Phone); calls != 1 {
									s.T.Errorf("%s: the HLR was paid %d times", what, calls)
								}
							}
						}
					}
				}
			})
		})
	}
}

// race gives the answer to use, and the verdict that first had before use went on.
func race(s *testbed.Service, second *testbed.Ingest, first, use streams.Request, message string, waits, firstIsQueued bool) (got, verdict testbed.Response) {
	s.T.Helper()
	if firstIsQueued {
		s.Submit(first)
	}
	caught, release := second.Delay(message)
	answered := make(chan testbed.Response)
	go func() { answered <- askOrSubmit(&second.Caller, use, waits) }()
	select {
	case <-caught:
	case got := <-answered:
		s.T.Fatalf("%+v got %s with no message to %s", use, got, message)
	}
	time.Sleep(time.Millisecond) // its other reads are answered
	if !firstIsQueued {
		s.Submit(first)
	}
	time.Sleep(3 * fast.Latency)
	verdict = s.Lookup(first.ID)
	release()
	got = <-answered
	time.Sleep(3 * fast.Latency)
	return got, verdict
}

func TestARepeatNeedsNoFuserAndIsNotAnnounced(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		r := streams.Request{ID: "decided", Phone: german(1)}
		first := s.Post("/v1/verifications", r)
		time.Sleep(time.Second)
		s.StopFuser()
		if again := s.Post("/v1/verifications", r); again.Status != http.StatusOK || again.String() != first.String() {
			s.T.Errorf("the repeat got %s, want %s", again, first)
		}
		s.StartFuser()
		time.Sleep(time.Minute)
		if told := testbed.Events[streams.Verdict](s, deliver.TypeVerdict); len(told) != 1 {
			s.T.Errorf("the webhook was told %d times", len(told))
		}
	})
}

func TestAnAcceptedRequestKeepsItsIDFromTheOtherStream(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		s.StopFuser()
		for _, classes := range [][2]string{{"p2", "p0"}, {"p0", "p1"}} {
			r := streams.Request{ID: classes[0], Phone: german(1), Class: classes[0]}
			accepted := s.Submit(r)
			r.Class = classes[1]
			if rival := s.Submit(r); accepted.Status != http.StatusAccepted || rival.Status != http.StatusConflict {
				s.T.Errorf("%v got %s, then %s", classes, accepted, rival)
			}
		}
	})
}

func TestAHoldKeepsItsIDAfterRetentionTookItsVerdict(t *testing.T) {
	testbed.Simulate(t, closed+"\nretention: {max_verdicts: 1}", func(s *testbed.Service) {
		setSwapProviders(s, down)
		r := streams.Request{ID: "held", Phone: german(1)}
		held := s.Post("/v1/verifications", r)
		s.Verify(streams.Request{Phone: german(2)})
		if again := s.Post("/v1/verifications", r); held.Verdict().Decision != "hold" || again.String() != held.String() {
			s.T.Errorf("the repeat got %s, want %s", again, held)
		}
		r.Phone = german(3)
		if other := s.Post("/v1/verifications", r); other.Status != http.StatusConflict || s.Sim.Calls(sim.HLR, sim.All) != 2 {
			s.T.Errorf("another request got %s, after %d calls to the HLR", other, s.Sim.Calls(sim.HLR, sim.All))
		}
	})
}
