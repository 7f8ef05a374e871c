package stories_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// The ingest can send nothing while a flood comes in, so its queue overflows.
func TestAFloodThatFillsTheQueueIsAnsweredAndKeepsNoP0Out(t *testing.T) {
	const flood, urgentKey = 20_000, "acme-p0-key-0123456789abcdef"
	keys := fmt.Sprintf("tenants: {acme: {rate: 1, burst: 1, keys: [{secret: %s, classes: [p1, p0]}, {secret: %s, classes: [p0, p3]}]}}", testbed.Key, urgentKey)
	testbed.Simulate(t, keys, func(s *testbed.Service) {
		ingest, conn := s.StartIngest(), s.Connect()
		s.StopFirstIngest()
		must := func(err error) {
			if err != nil {
				s.T.Fatal(err)
			}
		}
		replies, err := conn.SubscribeSync("reply.>")
		must(err)
		sent := 0
		send := func(name, key, body string) {
			sent++
			must(conn.PublishMsg(&nats.Msg{
				Subject: streams.SubjectVerify, Reply: "reply." + name, Header: nats.Header{"Authorization": {"Bearer " + key}}, Data: []byte(body),
			}))
		}

		caught, release := ingest.Block("")
		defer release()
		<-caught
		before := ingest.Received()
		for i := range flood {
			send("flood", testbed.Key, withID(i))
		}
		send("p0.by-body", testbed.Key, `{"phone":"+447400123456","class":"p0"}`)
		send("p0.escaped", testbed.Key, "\xef\xbb\xbf"+`{"phone":"+447400123456","Class":"p\u0030"}`)
		send("p0.by-key", urgentKey, `{"phone":"+447400123456"}`)
		send("lowered", urgentKey, `{"phone":"+447400123456","class":"p3"}`)
		send("stranger", "no-key-0123456789abcdef", `{"phone":"+447400123456","class":"p0"}`)
		// The server has other messages for the ingest too, but only when the clock moves.
		for ingest.Received() < before+uint64(sent) {
			runtime.Gosched()
		}
		release()

		got := map[string]int{}
		for i := range sent {
			reply, err := replies.NextMsg(time.Minute)
			if err != nil {
				s.T.Fatalf("only %d of %d requests were answered: %v", i, sent, got)
			}
			answer := testbed.Response{Body: reply.Data}
			got[fmt.Sprint(strings.TrimPrefix(reply.Subject, "reply."), " ", answer.Problem().Code, answer.Verdict().Decision)]++
			if p := answer.Problem(); p.Code == streams.CodeOverloaded && (p.Status != 429 || p.Layer != "queue" || reply.Header.Get("Retry-After") == "") {
				s.T.Fatalf("got %v with %s", reply.Header, reply.Data)
			}
		}
		for _, want := range []string{"p0.by-body allow", "p0.escaped allow", "p0.by-key allow", "stranger unauthorized", "flood overloaded", "flood rate_limited"} {
			if got[want] == 0 {
				s.T.Errorf("no %q among %v", want, got)
			}
		}
		if counted := ingest.Metric("fuseline_requests_total"); counted != float64(sent) {
			s.T.Errorf("%v of %d requests were counted", counted, sent)
		}
	})
}
