package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	fraudAlert   = "We saw a purchase of $1,240.50 in Miami. Press 1 if this was you, 2 to block your card."
	backupNotice = "We are on our backup systems at the moment."
)

// voiceConfig has two routes, and waits long for events on a busy machine.
var voiceConfig = telnyx.VoiceYAML("$SIM") + "  event_timeout: 30s\n  breaker: {slow_p95: 30s}\n"

// callee is the nth customer of those whose numbers have an ending.
func callee(n int, ending string) string { return fmt.Sprintf("+1202%03d%s", 555+n, ending) }

// callees are customers who answer and press 1.
func callees(from, to int) (numbers []string) {
	for n := from; n < to; n++ {
		numbers = append(numbers, callee(n, "0101"))
	}
	return numbers
}

// caller places calls through a node. A call's id is the end of its number.
type caller struct{ *testbed.Node }

func callID(number string) string { return "alert/" + number[5:] }

// place asks for all the calls at once.
func (c caller) place(numbers ...string) {
	var placing sync.WaitGroup
	for _, number := range numbers {
		placing.Go(func() {
			wanted := streams.CallRequest{ID: callID(number), Phone: number, Message: fraudAlert}
			resp := c.Post("/v1/calls", wanted)
			for tries := 0; resp.Status >= http.StatusServiceUnavailable && tries < 10; tries++ {
				resp = c.Post("/v1/calls", wanted) // as the answer asks, when the machine is starved
			}
			if resp.Status != http.StatusAccepted {
				c.T.Errorf("place a call: %s", resp)
			}
		})
	}
	placing.Wait()
}

func (c caller) read(id string) (call streams.Call) {
	_ = json.Unmarshal(c.Get("/v1/calls/"+url.PathEscape(id)).Body, &call) // the test compares what it finds
	return call
}

func (c caller) completed(id string) (call streams.Call) {
	c.T.Helper()
	c.Eventually("call "+id+" to complete", func() bool {
		call = c.read(id)
		return call.State == "completed"
	})
	return call
}

// expect waits for a call to complete, and checks its result and attempts,
// given as in "confirmed primary:route_failed backup:answered".
func (c caller) expect(number, want string) streams.Call {
	c.T.Helper()
	call := c.completed(callID(number))
	if got := callStory(call); got != want {
		c.T.Errorf("%s: got %q, want %q (%+v)", number, got, want, call.Attempts)
	}
	return call
}

func callStory(call streams.Call) string {
	story := []string{call.Result}
	for _, a := range call.Attempts {
		story = append(story, a.Route+":"+a.Outcome)
	}
	return strings.Join(story, " ")
}

// reachedOnce checks from the customer's side that a call rang once, said what
// it should on its route, and sent one receipt.
func (c caller) reachedOnce(number string) streams.Call {
	c.T.Helper()
	call := c.completed(callID(number))
	message := fraudAlert
	if call.Route == telnyx.Backup {
		message = backupNotice + " " + fraudAlert
	}
	heard := []string{message, "Thank you. We have recorded your answer: " + call.Result + ". Goodbye."}
	rings := slices.DeleteFunc(c.Telnyx.Legs(number), func(l telnyx.Leg) bool { return !l.Rang })
	if len(rings) != 1 || rings[0].Connection != call.Route || !slices.Equal(rings[0].Heard, heard) || !rings[0].Ended {
		c.T.Errorf("%s: %s, but the customer saw %+v", number, callStory(call), rings)
	}
	if texts := c.Telnyx.Texts(number); len(texts) != 1 || !strings.Contains(texts[0].Text, call.CaseNumber) || call.CaseNumber == "" {
		c.T.Errorf("%s: case %q, but the texts were %+v", number, call.CaseNumber, texts)
	}
	return call
}

// listening waits until a customer is hearing the message on a connection.
func (c caller) listening(number, connection string) {
	c.T.Helper()
	c.Eventually("the customer to hear the message", func() bool {
		return slices.ContainsFunc(c.Telnyx.Legs(number), func(l telnyx.Leg) bool {
			return l.Connection == connection && len(l.Heard) > 0
		})
	})
}

func (c caller) breaker(route, country string) breakers.Breaker {
	var listing breakers.Listing
	_ = json.Unmarshal(c.Admin(http.MethodGet, "/admin/v1/breakers", nil).Body, &listing) // the test compares what it finds
	for _, b := range listing.Breakers {
		if b.Provider == "voice-"+route && b.Country == country {
			return b
		}
	}
	return breakers.Breaker{}
}

func (c caller) awaitBreaker(route, country string, state health.State) {
	c.T.Helper()
	c.Eventually(fmt.Sprint(route, " to be ", state), func() bool { return c.breaker(route, country).State == state })
}
