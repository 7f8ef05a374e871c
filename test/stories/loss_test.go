package stories_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// untilAlerted is long enough to find a loss, and to deliver its alert.
const untilAlerted = 15 * time.Second

func must(s *testbed.Service, err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

func jetStream(s *testbed.Service) jetstream.JetStream {
	s.T.Helper()
	js, err := jetstream.New(s.ConnectAsService())
	must(s, err)
	return js
}

func streamFolder(s *testbed.Service, stream string) string {
	s.T.Helper()
	found, _ := filepath.Glob(filepath.Join(s.DataDir, "nats", "jetstream", "*", "streams", stream))
	if len(found) != 1 {
		s.T.Fatalf("%s has the folders %v", stream, found)
	}
	return found[0]
}

// damage changes the last of a stream's files that holds text, given where it last has it.
func damage(s *testbed.Service, stream, text string, change func(block []byte, at int) []byte) {
	s.T.Helper()
	blocks, _ := filepath.Glob(filepath.Join(streamFolder(s, stream), "msgs", "*.blk"))
	for _, path := range slices.Backward(blocks) {
		block, err := os.ReadFile(path)
		must(s, err)
		if at := bytes.LastIndex(block, []byte(text)); at >= 0 {
			must(s, os.WriteFile(path, change(block, at), 0o600))
			return
		}
	}
	s.T.Fatalf("%s does not hold %q", stream, text)
}

func flipBit(block []byte, at int) []byte {
	block[at] ^= 1
	return block
}

func cutShort(block []byte, at int) []byte { return block[:at] }

// wantLosses checks that these streams, and no others, each have one record, one alert and one count.
func wantLosses(s *testbed.Service, causes map[string]string) map[string]records.StorageLoss {
	s.T.Helper()
	time.Sleep(untilAlerted)
	all, byStream := audited[records.StorageLoss](s, records.TypeStorageLoss), map[string]records.StorageLoss{}
	for _, loss := range all {
		byStream[loss.Stream] = loss
	}
	if len(all) != len(causes) {
		s.T.Errorf("the losses are %+v, want %v", all, causes)
	}
	for stream, cause := range causes {
		if got := byStream[stream].Cause; got == "" || !strings.Contains(cause, got) {
			s.T.Errorf("%s has the loss %+v, want %s", stream, byStream[stream], cause)
		}
		if n := s.Metric("fuseline_storage_losses_total", `stream="`+stream+`"`); n != 1 {
			s.T.Errorf("the metric counts %v losses of %s", n, stream)
		}
		if !strings.Contains(s.Logs(), `msg="stored data is lost" role=fuser stream=`+stream+" ") {
			s.T.Errorf("the log does not tell of %s", stream)
		}
	}
	var alerted []string
	for _, a := range alerts(s, "firing", "storage_loss/") {
		alerted = append(alerted, strings.TrimPrefix(a.Key, "storage_loss/"))
	}
	if slices.Sort(alerted); !slices.Equal(alerted, slices.Sorted(maps.Keys(causes))) {
		s.T.Errorf("there are alerts for %v, want %v", alerted, causes)
	}
	return byStream
}

// placeHolds needs the posture closed.
func placeHolds(s *testbed.Service, count int) {
	s.T.Helper()
	s.Sim.Set(sim.All, sim.All, fast)
	setSwapProviders(s, down)
	traffic(s, count, 0, numbered)
}

func TestALostDenialNeverReadsAsAnAllow(t *testing.T) {
	const keys = "tenants: {acme: {keys: [{secret: " + testbed.Key + ", history: true}]}}"
	for name, archived := range map[string]bool{"the archivist had read it": true, "no archivist had": false} {
		t.Run(name, func(t *testing.T) {
			testbed.SimulateFleet(t, keys, func(s *testbed.Service) {
				archive := filepath.Join(s.DataDir, "archivist")
				a := s.StartArchivist(archive)
				s.Sim.Set(sim.All, sim.All, fast)
				settled := s.Post("/v1/verifications", numbered(2))
				s.Sim.Set("vonage", sim.All, down)
				if v := s.Verify(numbered(1)); v.Decision != "allow" || !v.Final {
					s.T.Fatalf("the first verdict is %+v", v)
				}
				if !archived {
					a.Stop()
				}
				swap(s, 1, true)
				s.Sim.Set(sim.All, sim.All, fast)
				s.Await("id-1", 2)
				time.Sleep(100 * time.Millisecond)

				s.CrashAnd(func() { damage(s, bus.StreamVerdicts, "late_answer", flipBit) })
				s.Eventually("the archivist", s.StartArchivist(archive).Ready)
				seen := map[string]streams.Verdict{"a look-up": s.Lookup("id-1").Verdict(), "a repeat": s.Verify(numbered(1))}
				for route, body := range map[string]any{"search": map[string]string{"phone": german(1)}, "feed": "{}"} {
					var page struct{ Verdicts []streams.Verdict }
					must(s, json.Unmarshal(s.Post("/v1/history/"+route, body).Body, &page))
					if len(page.Verdicts) == 0 {
						s.T.Fatalf("the %s is empty", route)
					}
					seen[route] = page.Verdicts[len(page.Verdicts)-1]
				}
				for route, v := range seen {
					if archived && (v.Decision != "deny" || v.InDoubt) || !archived && (v.Decision != "step_up" || !v.InDoubt) || v.ID != "id-1" {
						s.T.Errorf("%s gives %+v", route, v)
					}
				}
				if got := s.Lookup("id-2"); got.String() != settled.String() {
					s.T.Errorf("an allow that nothing could revise became %s", got)
				}
				s.Sim.Set("vonage", sim.All, down)
				s.Verify(numbered(3))
				if v := s.Lookup("id-3").Verdict(); v.Decision != "allow" || v.InDoubt {
					s.T.Errorf("a verdict after the loss is %+v", v)
				}
				if loss := wantLosses(s, map[string]string{"VERDICTS": "stream_rolled_back stream_damaged"})["VERDICTS"]; loss.Bytes == 0 {
					s.T.Errorf("the loss has no size: %+v", loss)
				}

				// The doubt outlives the bucket that holds it.
				s.RestartAfter(func() { must(s, os.RemoveAll(streamFolder(s, bus.StreamState))) })
				s.Eventually("the archivist", s.StartArchivist(archive).Ready)
				if v := s.Lookup("id-1").Verdict(); v.Decision != seen["a look-up"].Decision {
					s.T.Errorf("after the state bucket was lost too, a look-up gives %+v", v)
				}
			})
		})
	}
}

// keepMessages copies a stream's messages, and returns what puts them back. Its consumers
// then stand beyond its end, and no file shows any damage, as after a power cut.
func keepMessages(s *testbed.Service, stream string) (rollBack func()) {
	s.T.Helper()
	synctest.Wait()
	messages, kept := filepath.Join(streamFolder(s, stream), "msgs"), s.T.TempDir()
	must(s, os.CopyFS(kept, os.DirFS(messages)))
	return func() {
		must(s, os.RemoveAll(messages))
		must(s, os.CopyFS(messages, os.DirFS(kept)))
	}
}

func TestADenialIsMissedEvenIfItWasStoredAMomentAgo(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set("vonage", sim.All, sim.Behaviour{Latency: 2500 * time.Millisecond})
		s.Sim.SetNumber(german(1), sim.Number{Findings: fusion.SIMSwap, SeenBy: []string{sim.Vonage}})
		s.Verify(numbered(1))
		time.Sleep(300 * time.Millisecond)
		rollBack := keepMessages(s, bus.StreamVerdicts)
		s.Await("id-1", 2)
		time.Sleep(200 * time.Millisecond)
		s.CrashAnd(rollBack)
		if v := s.Lookup("id-1").Verdict(); v.Decision != "step_up" || !v.InDoubt {
			s.T.Errorf("a look-up gives %+v", v)
		}
	})
}

func TestAFastClockTakesNoVerdictOutOfDoubt(t *testing.T) {
	testbed.SimulateFleet(t, "tenants: {acme: {keys: [{secret: "+testbed.Key+", history: true}]}}", func(s *testbed.Service) {
		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set("vonage", sim.All, down)
		// There is only one clock, so the test stores what a fuser would that is an hour ahead.
		v := s.Verify(numbered(1))
		v.ID, v.Phone, v.DecidedAt = "ahead", german(2), v.DecidedAt.Add(time.Hour)
		store := func() {
			r := history.Revision{Key: verdicts.Key("acme", v.ID), BodyHash: "hash", Received: time.Now(), JSON: succeed(json.Marshal(v))}
			succeed(jetStream(s).PublishMsg(s.T.Context(), r.Msg()))
			time.Sleep(3 * time.Second)
		}
		store()
		rollBack := keepMessages(s, bus.StreamVerdicts)
		v.Revision, v.Decision = 2, "deny"
		store()
		s.CrashAnd(rollBack)

		seen := map[string]streams.Verdict{"the stream": s.Lookup("ahead").Verdict()}
		s.Eventually("the archivist", s.StartArchivist(s.T.TempDir()).Ready)
		seen["the archive"] = s.Lookup("ahead").Verdict()
		for route, body := range map[string]any{"search": map[string]string{"phone": german(2)}, "feed": "{}"} {
			var page struct{ Verdicts []streams.Verdict }
			must(s, json.Unmarshal(s.Post("/v1/history/"+route, body).Body, &page))
			if len(page.Verdicts) == 0 {
				s.T.Fatalf("the %s is empty", route)
			}
			seen["the "+route] = page.Verdicts[len(page.Verdicts)-1]
		}
		for source, v := range seen {
			if v.ID != "ahead" || v.Decision != "step_up" || !v.InDoubt {
				s.T.Errorf("%s gives %+v", source, v)
			}
		}
	})
}

func TestRequestsAndAlertsGoOnWhenTheirStreamsLoseTheirEnd(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		placeHolds(s, 1)
		lanes, records := keepMessages(s, bus.StreamLanes), keepMessages(s, bus.StreamRecords)
		placeHolds(s, 30)
		time.Sleep(untilAlerted)
		crashed := time.Now()
		s.CrashAnd(func() { lanes(); records() })
		wantLosses(s, map[string]string{bus.StreamLanes: "stream_rolled_back", bus.StreamRecords: "stream_rolled_back"})
		if v := s.Verify(numbered(99)); v.Decision != "hold" {
			s.T.Errorf("a new request gave %+v", v)
		}
		// One server moves such a consumer back by itself, but a cluster does not.
		for stream, name := range map[string]string{bus.StreamLanes: "p1", bus.StreamRecords: "alerts"} {
			consumer, err := jetStream(s).Consumer(s.T.Context(), stream, name)
			if must(s, err); consumer.CachedInfo().Created.Before(crashed) {
				s.T.Errorf("the consumer %s was not made again", name)
			}
		}
	})
}

func TestEveryStreamWhoseFolderIsDeletedIsReported(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		placeHolds(s, 5)
		time.Sleep(3 * time.Second)
		want := map[string]string{}
		for name := range jetStream(s).StreamNames(s.T.Context()).Name() {
			want[name] = "stream_recreated stream_deleted"
		}
		s.CrashAnd(func() { must(s, os.RemoveAll(filepath.Join(s.DataDir, "nats"))) })
		if loss := wantLosses(s, want)["JOBS_HOLD"]; loss.Missing != 5 || len(want) < 12 {
			s.T.Errorf("of %d streams, the holds' has the loss %+v", len(want), loss)
		}
	})
}

func TestTheServiceGoesOnWhenEveryStreamIsDeletedUnderIt(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		placeHolds(s, 2)
		time.Sleep(3 * time.Second)
		js, want := jetStream(s), map[string]string{}
		bucket, err := js.KeyValue(s.T.Context(), "STATE")
		must(s, err)
		key, err := bucket.Get(s.T.Context(), "erasure-key")
		must(s, err)
		for name := range js.StreamNames(s.T.Context()).Name() {
			want[name] = "stream_recreated stream_deleted"
		}
		for name := range want {
			must(s, js.DeleteStream(s.T.Context(), name))
		}
		time.Sleep(5 * time.Second)
		wantLosses(s, want)

		if v := s.Verify(numbered(7)); v.Decision != "hold" {
			s.T.Fatalf("a new request gave %+v", v)
		}
		setSwapProviders(s, fast)
		if v := s.Await("id-7", 2); v.Decision != "allow" {
			s.T.Errorf("its recheck gave %+v", v)
		}
		if again, err := bucket.Get(s.T.Context(), "erasure-key"); err != nil || !bytes.Equal(again.Value(), key.Value()) {
			s.T.Errorf("the key of the erasures was not stored again: %v", err)
		}
	})
}

func TestAPurgeIsReported(t *testing.T) {
	testbed.Simulate(t, closed, func(s *testbed.Service) {
		js, want := jetStream(s), map[string]string{}
		purge := func(names ...string) {
			time.Sleep(3 * time.Second)
			for _, name := range names {
				stream, err := js.Stream(s.T.Context(), name)
				must(s, err)
				must(s, stream.Purge(s.T.Context()))
				want[name] = "stream_truncated"
			}
			time.Sleep(3 * time.Second)
		}
		placeHolds(s, 4)
		purge("JOBS_HOLD", bus.StreamVerdicts, bus.StreamOutcomes, bus.StreamRecords)
		if !strings.Contains(s.FuserMetrics(), `fuseline_jobs{kind="hold"} 0`) {
			s.T.Error("the fuser still counts the holds that are lost")
		}
		time.Sleep(untilAlerted)
		s.StopFuser()
		s.Submit(numbered(8))
		s.Submit(numbered(9))
		purge(bus.StreamLanes)
		s.StartFuser()
		s.Admin(http.MethodPost, "/admin/v1/history/erase", map[string]string{"phone": german(1), "reason": "she asked"})
		purge("ERASURES", bus.StreamState)

		losses := wantLosses(s, want)
		for stream, missing := range map[string]uint64{"JOBS_HOLD": 4, "VERDICTS": 4, "LANES": 2} {
			if losses[stream].Missing != missing {
				s.T.Errorf("%s lost %d messages, and has the loss %+v", stream, missing, losses[stream])
			}
		}
	})
}

func TestADamagedFileIsReportedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		crash        bool
		stream, text string
		change       func([]byte, int) []byte
	}{
		"a truncated block":                 {true, "JOBS_HOLD", german(10), cutShort},
		"a bit that the index hides":        {false, "JOBS_HOLD", german(10), flipBit},
		"a bit in a key that a start needs": {false, bus.StreamState, "erasure-key", flipBit},
	} {
		t.Run(name, func(t *testing.T) {
			testbed.Simulate(t, closed, func(s *testbed.Service) {
				placeHolds(s, 20)
				restart := s.RestartAfter
				if c.crash {
					restart = s.CrashAnd
				}
				restart(func() { damage(s, c.stream, c.text, c.change) })
				time.Sleep(untilAlerted)
				s.Restart()
				if loss := wantLosses(s, map[string]string{c.stream: "stream_damaged stream_rolled_back stream_truncated"})[c.stream]; loss.Missing == 0 && loss.Bytes == 0 {
					s.T.Errorf("the loss has no size: %+v", loss)
				}
				if !c.crash {
					setSwapProviders(s, fast)
					if v := s.Await("id-11", 2); v.Decision != "allow" {
						s.T.Errorf("a hold that was not damaged ended in %+v", v)
					}
				}
			})
		})
	}
}

func TestABitInTheMiddleOfALargeStreamIsReported(t *testing.T) {
	for name, crash := range map[string]bool{"after a crash": true, "after a clean stop": false} {
		t.Run(name, func(t *testing.T) {
			testbed.Simulate(t, "", func(s *testbed.Service) {
				js := jetStream(s)
				for i := range 40 { // three files
					_, err := js.Publish(s.T.Context(), bus.SubjectOutcomes+".padding", append(make([]byte, 512<<10), german(i)...))
					must(s, err)
				}
				time.Sleep(3 * time.Second)
				restart := s.RestartAfter
				if crash {
					restart = s.CrashAnd
				}
				restart(func() { damage(s, bus.StreamOutcomes, german(20), flipBit) })
				if loss := wantLosses(s, map[string]string{"OUTCOMES": "stream_damaged stream_truncated"})["OUTCOMES"]; loss.Missing == 0 {
					s.T.Errorf("the loss has no size: %+v", loss)
				}
			})
		})
	}
}

func TestWhatTheServiceItselfRemovesIsNoLoss(t *testing.T) {
	testbed.Simulate(t, closed+"\nretention: {outcomes: 20s}", func(s *testbed.Service) {
		placeHolds(s, 12)
		time.Sleep(12 * time.Second)
		s.CrashAnd(func() {})
		setSwapProviders(s, fast)
		s.Await("id-11", 2)
		s.RestartAfter(func() { time.Sleep(time.Minute) })
		placeHolds(s, 20)
		s.Admin(http.MethodPost, "/admin/v1/history/erase", map[string]string{"phone": german(15), "reason": "she asked"})
		time.Sleep(pastWindow)
		s.Restart()
		wantLosses(s, nil)
	})
}
