package e2e_test

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

var trickle = flag.Duration("trickle", 0, "measure how long an erased number stays on disk, with other requests this far apart")

// placesOf names the streams and stores of a data folder whose files hold a text.
func placesOf(t *testing.T, dataDir, text string) (places []string) {
	t.Helper()
	files, err := archivetest.Contains(dataDir, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		place := strings.TrimPrefix(filepath.ToSlash(file), filepath.ToSlash(dataDir)+"/")
		if _, stream, isStream := strings.Cut(place, "/streams/"); isStream {
			place = stream
		}
		place, _, _ = strings.Cut(place, "/")
		places = append(places, place)
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// It takes minutes of real time, so it runs only when asked for:
//
//	go test ./test/e2e -run LeavesTheDisk -trickle 1s -v -timeout 15m
func TestAnErasedNumberLeavesTheDiskWithinTenMinutes(t *testing.T) {
	if *trickle == 0 {
		t.Skip("needs -trickle")
	}
	const marker = "+1202555" + telnyx.EndWaits
	// Nothing listens at the endpoints, so deliveries wait.
	w := testbed.New(t, voiceConfig, fmt.Sprintf(`
features: {strict: {posture: closed}}
tenants:
  acme:
    keys: [{secret: %s, classes: [p1, p0], history: true}]
    caep: [{name: idp, url: "http://%[2]s", audience: idp}]
    webhooks: [{name: down, url: "http://%[2]s", secret: %[3]s}]`, testbed.Key, testbed.FreeAddress(), delivertest.Secret("acme")))
	n := w.ServeBinary()

	// Others' holds, follow-ups and calls keep those streams from emptying, and so do slow providers the lanes.
	w.Sim.Set(sim.All, sim.All, sim.Behaviour{Latency: 1500 * time.Millisecond})
	w.Sim.Set(sim.Vonage, sim.All, sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable})
	w.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable})
	w.Sim.Set(sim.Twilio, "US", sim.Behaviour{})
	go func() {
		for i, tick := 0, time.Tick(*trickle); t.Context().Err() == nil; i++ {
			n.Submit(streams.Request{Phone: fmt.Sprintf("+4915123%06d", i), Feature: "strict"})
			<-tick
		}
	}()
	for _, number := range []string{callee(1, "0101"), marker} {
		n.Verify(streams.Request{Phone: number})
		n.Post("/v1/revocations", streams.Revocation{Phone: number})
	}
	w.Sim.Set(sim.Twilio, "US", sim.Behaviour{ErrorStatus: http.StatusServiceUnavailable})
	n.Verify(streams.Request{Phone: marker, Feature: "strict"})
	time.Sleep(time.Minute) // until these verdicts are only in the archive
	n.Verify(streams.Request{Phone: marker})
	for i, number := range []string{callee(1, "0101"), marker} {
		n.Post("/v1/calls", streams.CallRequest{ID: fmt.Sprint(i), Phone: number, Message: fraudAlert})
	}
	n.Eventually("the call to be answered", func() bool { return caller{n}.read("1").State == "in_progress" })
	n.Submit(streams.Request{Phone: marker})

	left := map[string]time.Duration{}
	for _, place := range placesOf(t, w.DataDir, marker[1:]) {
		left[place] = 0
	}
	began := time.Now()
	resp := n.Post("/v1/history/erase", streams.Erasure{Phone: marker})
	if resp.Status != http.StatusOK || len(left) == 0 {
		t.Fatalf("with the number in %v, the erasure got %s", left, resp)
	}
	t.Logf("answered after %s: %s", time.Since(began).Round(time.Millisecond), resp)
	for places := []string{""}; len(places) > 0; time.Sleep(2 * time.Second) {
		places = placesOf(t, w.DataDir, marker[1:])
		for _, place := range places {
			left[place] = time.Since(began)
		}
		if time.Since(began) > 10*time.Minute {
			t.Errorf("the number is still in %v", places)
			break
		}
	}
	for _, place := range slices.Sorted(maps.Keys(left)) {
		t.Logf("%-18s last seen after %s", place, left[place].Round(time.Second))
	}
}
