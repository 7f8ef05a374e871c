package stories_test

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/deliver/delivertest"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// A stream that empties drops its files, and then has nothing to bring back. So jobs about
// Britain and France, and those for the endpoints at /down, wait all through this story.
func TestJobsThatHadEndedStayEndedWhenNATSIsKilled(t *testing.T) {
	testbed.SimulateFleet(t, "", func(s *testbed.Service) {
		o, phones := &outside{}, telnyx.New(telnyx.Options{WebhookURL: s.URL + "/v1/carrier-events/telnyx"})
		s.Telnyx = phones
		s.Reload(mayErase, telnyx.VoiceYAML(s.Host(phones)), fmt.Sprintf(`
retention: {calls: 1m, verdicts: 3m, dead_letters: 3m}
features:
  strict: {posture: closed}
  lax: {posture: open}
alerts: [{type: slack, url: %[1]s/up}, {type: slack, url: %[1]s/down}]
tenants:
  acme:
    call_countries: [US]
    caep: [{name: up, url: %[1]s/up, audience: idp}, {name: down, url: %[1]s/down, audience: idp}]
    webhooks:
      - {name: up, url: %[1]s/up, secret: %[2]s}
      - {name: down, url: %[1]s/down, secret: %[2]s}
      - {name: gone, url: %[1]s/gone, secret: %[2]s}`, s.Host(o), delivertest.Secret("acme")))
		s.T.Cleanup(phones.Close)
		archive := filepath.Join(s.DataDir, "archivist")
		s.Eventually("the archivist", s.StartArchivist(archive).Ready)
		germany := func(twilio, vonage sim.Behaviour) {
			s.Sim.Set(sim.Twilio, "DE", twilio)
			s.Sim.Set(sim.Vonage, "DE", vonage)
		}
		revoke := func(id, phone string) {
			want(s, s.Post("/v1/revocations", streams.Revocation{ID: id, Phone: phone}), http.StatusAccepted)
		}

		s.Sim.Set(sim.All, sim.All, fast)
		s.Sim.Set(sim.Twilio, "GB", down)
		s.Sim.Set(sim.Vonage, "GB", down)
		s.Sim.Set(sim.Vonage, "FR", down)
		verify(s, streams.Request{ID: "waits", Phone: britishPhone, Feature: "strict"}, held)
		traffic(s, 15, 0, func(i int) streams.Request { return streams.Request{Phone: fmt.Sprintf("+336123456%02d", i)} })

		germany(fast, down)
		s.Verify(streams.Request{ID: "followed", Phone: german(1)})
		germany(down, down)
		verify(s, streams.Request{ID: "settled", Phone: german(2), Feature: "strict"}, held)
		want(s, s.Admin(http.MethodPost, "/admin/v1/holds/settle", `{"tenant":"acme","id":"settled","decision":"deny","reason":"fraud"}`), http.StatusOK)
		if v := s.Verify(streams.Request{ID: "swapped", Phone: swapped, Feature: "lax"}); v.Decision != "allow" {
			s.T.Fatalf("in the outage a swapped number got %+v", v)
		}
		traffic(s, 15, 0, func(i int) streams.Request { return streams.Request{Phone: german(10 + i), Feature: "strict"} })
		time.Sleep(20 * time.Second)
		germany(fast, fast)
		if v := s.Await("swapped", 2); v.Decision != "deny" {
			s.T.Fatalf("its recheck gave %+v", v)
		}
		revoke("revoked", german(3))
		time.Sleep(2 * time.Minute)

		revoke("kept", britishPhone)
		callErika(s, "forgotten")
		must(s, phones.Press(erikasPhone, "1"))
		time.Sleep(50 * time.Second)
		want(s, s.Post("/v1/calls", streams.CallRequest{ID: "kept", Phone: "+12025550199", Message: "Was this you?"}), http.StatusAccepted)
		time.Sleep(20 * time.Second)
		s.Sim.Set(sim.All, "US", down)
		verify(s, erikas("held", "strict"), held)
		callErika(s, doomed+"call")
		erase(s, streams.Erasure{Phone: erikasPhone}, 1)
		time.Sleep(20 * time.Second)

		// What a job that ran again would add to.
		effects := func() map[string]int {
			seen := map[string]int{
				"lookups": s.Sim.Calls(sim.Twilio, "DE") + s.Sim.Calls(sim.Vonage, "DE") + s.Sim.Calls(sim.HLR, "DE"),
				"calls":   len(phones.Legs(erikasPhone)),
			}
			for line := range strings.Lines(o.sent()) {
				if strings.HasPrefix(line, "/up ") && (!strings.Contains(line, "Since: ") || strings.Contains(line, "DE") && !strings.Contains(line, "GB")) && !strings.Contains(line, `"kept"`) {
					seen["deliveries"]++
				}
			}
			for _, recordType := range []string{records.TypeHoldSettled, records.TypeErasure} {
				seen[recordType] = len(audited[struct{}](s, recordType))
			}
			return seen
		}
		before := effects()

		// The server writes its index at random times, and rebuilds only a stream that has been written to since.
		s.CrashAnd(func() {
			must(s, filepath.WalkDir(s.DataDir, func(path string, _ fs.DirEntry, err error) error {
				if err == nil && filepath.Base(path) == "index.db" && strings.Contains(path, "JOBS_") {
					return os.Remove(path)
				}
				return err
			}))
		})
		for _, when := range []string{"at once", "a minute later"} {
			// No archivist answers, so only a hold's copy could give a verdict.
			for _, id := range []string{"swapped", "settled"} {
				if resp := s.Lookup(id); resp.Status == http.StatusOK && resp.Verdict().Decision != "deny" {
					s.T.Errorf("%s, the denial of %q reads %s", when, id, gist(resp.Verdict()))
				}
				if resp := allowHold(s, id, 0); resp.Status == http.StatusOK {
					s.T.Errorf("%s, %q was settled again", when, id)
				}
			}
			if queue := want(s, s.Admin(http.MethodGet, "/admin/v1/holds", nil), http.StatusOK); !strings.Contains(queue, `"waits"`) || strings.Contains(queue, `"DE"`) {
				s.T.Errorf("%s, the queue is %s", when, queue)
			}
			for _, path := range []string{"/admin/v1/holds", "/admin/v1/webhooks/deliveries", "/admin/v1/webhooks/dead-letters", "/v1/calls/" + doomed + "call"} {
				for _, resp := range []testbed.Response{s.Admin(http.MethodGet, path, nil), s.Get(path)} {
					if resp.Status == http.StatusOK && bytes.Contains(resp.Body, []byte(doomed)) {
						s.T.Errorf("%s, %s gives what was erased", when, path)
					}
				}
			}
			time.Sleep(time.Minute)
		}
		s.Eventually("the archivist", s.StartArchivist(archive).Ready)
		time.Sleep(2 * time.Minute)
		for what, now := range effects() {
			if now != before[what] || now == 0 {
				s.T.Errorf("%s: %d before the crash, and %d after it", what, before[what], now)
			}
		}
		if files := succeed(archivetest.Contains(s.DataDir, []byte(erikasPhone[1:]))); len(files) > 0 {
			s.T.Errorf("the erased number is still in %s", files)
		}
		if losses := audited[records.StorageLoss](s, records.TypeStorageLoss); len(losses) > 0 {
			s.T.Errorf("there are the losses %+v", losses)
		}
		for _, kind := range []string{"hold", "webhook", "caep", "alert", "dead-letter", "call", "revocation", "erasure"} {
			if !regexp.MustCompile(`brought back finished jobs.* kind=` + kind + ` `).MatchString(s.Logs()) {
				s.T.Errorf("the crash brought back no %s, so the story shows nothing about those", kind)
			}
		}
	})
}
