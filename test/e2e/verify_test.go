package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	cleanNumber = "+447400123456"
	ukPrefix    = "+447400"
)

// gist puts what matters of a verdict on one line.
func gist(v streams.Verdict) string {
	text := v.Status + " " + v.Decision
	for _, s := range v.Signals {
		text += fmt.Sprintf(" %s=%s", s.Provider, s.Source)
		if s.Reason != "" {
			text += "/" + s.Reason
		}
	}
	if len(v.Findings) > 0 {
		text += " findings=" + strings.Join(v.Findings, ",")
	}
	if len(v.Unknown) > 0 {
		text += " unknown=" + strings.Join(v.Unknown, ",")
	}
	if v.Degraded {
		text += " degraded"
	}
	return text
}

func wantGist(t *testing.T, v streams.Verdict, want string) {
	t.Helper()
	if got := gist(v); got != want {
		t.Errorf("%s, revision %d:\ngot  %s\nwant %s", v.ID, v.Revision, got, want)
	}
}

func TestFindingsBecomeDecisions(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	const live = " twilio=live vonage=live hlr=live"
	for ending, want := range map[string]string{
		"123456":             "ok allow" + live,
		sim.EndSwapped:       "vetoed deny" + live + " findings=sim_swap",
		sim.EndSwappedTwilio: "vetoed deny" + live + " findings=sim_swap",
		sim.EndSwappedVonage: "vetoed deny" + live + " findings=sim_swap",
		sim.EndSwappedNoDate: "vetoed deny" + live + " findings=sim_swap",
		sim.EndSwappedOld:    "ok allow" + live,
		sim.EndReassigned:    "ok allow" + live, // not asked about
		sim.EndForwarding:    "low_confidence step_up" + live + " findings=call_forwarding",
		sim.EndVoIP:          "low_confidence step_up" + live + " findings=voip",
		sim.EndRoaming:       "ok allow" + live + " findings=roaming",
		sim.EndNoData:        "insufficient_signal step_up twilio=none/no_data vonage=none/no_data hlr=none/no_data unknown=sim_swap,invalid_number",
	} {
		wantGist(t, n.Verify(streams.Request{ID: ending, Phone: ukPrefix + ending}), want)
	}
	wantGist(t, n.Verify(streams.Request{Phone: ukPrefix + sim.EndReassigned, LastVerifiedAt: "2025-01-02"}), "vetoed deny"+live+" findings=reassigned")
}

func TestARefusedSwapPackageIsNotReadAsNoSwap(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, "features: {default: {providers: [twilio, hlr]}}").Serve()
	n.Sim.Set(sim.Twilio, sim.All, sim.Behaviour{RefusePackages: []string{"sim_swap"}}) // error 60606 inside a 200
	v := n.Verify(streams.Request{Phone: ukPrefix + sim.EndSwapped})
	wantGist(t, v, "insufficient_signal step_up twilio=live/account hlr=live unknown=sim_swap degraded")
	if _, stated := v.Signals[0].Facts["sim_swap"]; stated {
		t.Errorf("Twilio's facts: %v", v.Signals[0].Facts)
	}
}

const operatorProvider = `
providers:
  operator:
    type: camara_sim_swap
    base_url: $SIM
    credentials: {token_url: $SIM` + sim.TokenPath + `, client_id: ` + sim.ClientID + `, secret: ` + sim.Secret + `}
    weight: 0.2
`

func TestAProviderWithNoDataChangesNoVerdict(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, operatorProvider, "features: {three: {providers: [twilio, vonage, hlr]}}").Serve()
	n.Sim.Set(sim.CAMARA, sim.All, sim.Behaviour{NoData: true})
	for _, ending := range []string{"123456", sim.EndSwappedTwilio, sim.EndForwarding, sim.EndUnreachable} {
		three, four := n.Verify(streams.Request{Phone: ukPrefix + ending, Feature: "three"}), n.Verify(streams.Request{Phone: ukPrefix + ending})
		if want := strings.Replace(gist(three), "hlr=live", "hlr=live operator=none/no_data", 1); gist(four) != want ||
			four.Score != three.Score || four.Coverage != three.Coverage || four.Signals[0].Weight != three.Signals[0].Weight {
			t.Errorf("with the operator: %+v\nwithout: %+v", four, three)
		}
	}
}

func TestWeightsAndTrustFollowCountryCarrierAndTenant(t *testing.T) {
	t.Parallel()
	n := testbed.New(t, `
providers:
  twilio: {countries: {NG: {weight: 0.15, carriers: {"62130": {weight: 0.6}}}}}
  hlr: {countries: {DE: {weight: 0}}}
tenants: {globex: {min_trust: 0.99}}`).Serve()
	n.Sim.SetNumber("+2348021234567", sim.Number{Carrier: "62130"})
	n.Sim.SetNumber("+2348021234568", sim.Number{Carrier: "62120"})
	for phone, want := range map[string]float64{"+2348021234567": 0.5, "+2348021234568": 0.2, "+4915123456789": 0.533333} {
		v := n.Verify(streams.Request{Phone: phone})
		if got := v.Signals[slices.IndexFunc(v.Signals, func(s streams.Signal) bool { return s.Provider == "twilio" })].Weight; got != want {
			t.Errorf("%s: Twilio weighs %v, want %v", phone, got, want)
		}
	}
	if calls := n.Sim.Calls(sim.HLR, "DE"); calls != 0 {
		t.Errorf("a provider of weight 0 got %d calls", calls)
	}
	roaming := streams.Request{Phone: ukPrefix + sim.EndRoaming}
	strict := n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, roaming).Verdict()
	if lenient := n.Verify(roaming); lenient.Decision != "allow" || strict.Decision != "step_up" {
		t.Errorf("a score of %v gave %s and %s", lenient.Score, lenient.Decision, strict.Decision)
	}
}

func TestEveryFormOfARequestOverBothTransports(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	conn := n.Connect("acme", testbed.Key)
	published, err := conn.SubscribeSync(streams.VerdictSubject("acme"))
	if err != nil {
		t.Fatal(err)
	}
	const metadata = `{"n":9007199254740993,"s":"<&>😀"}`
	request := func(id string) streams.Request {
		return streams.Request{ID: id, Phone: "\u202a0044 (0)7400 123-456\u202c", Metadata: json.RawMessage(metadata)}
	}
	get := func(id string) testbed.Response {
		return testbed.Request(conn, streams.SubjectGet, testbed.Key, streams.Lookup{ID: id})
	}

	waited := testbed.Request(conn, streams.SubjectVerify, testbed.Key, request("a/b c?"))
	if v := waited.Verdict(); v.Phone != cleanNumber || v.Decision != "allow" || !v.Final || string(v.Metadata) != metadata {
		t.Fatalf("verify: %s", waited)
	}
	if msg, err := published.NextMsg(bustest.Patience); err != nil || string(msg.Data) != string(waited.Body) {
		t.Errorf("published: %v, %v", msg, err)
	}
	if overHTTP := n.Lookup("a/b c?"); !reflect.DeepEqual(overHTTP.Verdict(), waited.Verdict()) || string(get("a/b c?").Body) != string(waited.Body) {
		t.Errorf("looked up: %s", overHTTP)
	}

	n.Sim.Set(sim.All, sim.All, sim.Behaviour{Hang: true})
	for id, resp := range map[string]testbed.Response{
		"http": n.Submit(request("http")), "nats": testbed.Request(conn, streams.SubjectSubmit, testbed.Key, request("nats")),
	} {
		want := `{"id":"` + id + `","state":"accepted"}`
		pending := n.Lookup(id)
		if strings.TrimSpace(string(resp.Body)) != want || pending.Status != http.StatusAccepted || string(get(id).Body) != want {
			t.Errorf("submitted: %s; pending: %s", resp, pending)
		}
	}
	n.Sim.Clear(sim.All, sim.All)
	for _, id := range []string{"http", "nats"} {
		wantGist(t, n.Await(id, 1), "ok allow twilio=live vonage=live hlr=live")
	}
	if n.Lookup("unknown").Problem().Code != "not_found" || get("unknown").Status != http.StatusNotFound {
		t.Errorf("an unknown id: %s", n.Lookup("unknown"))
	}

	var info micro.Info
	reply, err := conn.Request("$SRV.INFO.fuseline", nil, bustest.Patience)
	if err != nil || json.Unmarshal(reply.Data, &info) != nil ||
		!slices.ContainsFunc(info.Endpoints, func(e micro.EndpointInfo) bool { return e.Subject == streams.SubjectVerify }) {
		t.Errorf("discovery: %+v, %v", info, err)
	}
}

func TestBadInputIsRefusedBeforeAnythingIsStoredOrPaid(t *testing.T) {
	t.Parallel()
	const narrowKey = "narrow-key-0123456789abcdef"
	n := testbed.New(t, `
features: {payout: {}}
tenants: {acme: {keys: [{secret: `+testbed.Key+`, classes: [p1]}, {secret: `+narrowKey+`, classes: [p1], features: [payout]}]}}`).Serve()
	conn := n.Connect("acme", testbed.Key)
	const phone = `"phone":"+447400123456"`
	for _, test := range []struct{ key, body, want string }{
		{"", `{` + phone + `}`, "401 unauthorized "},
		{"wrong", `{` + phone + `}`, "401 unauthorized "},
		{narrowKey, `{` + phone + `}`, "403 feature_forbidden feature"},
		{testbed.Key, `{` + phone + `,"class":"p0"}`, "403 class_forbidden class"},
		{testbed.Key, `{` + phone + `,"class":"gold"}`, "400 invalid_request class"},
		{testbed.Key, `{` + phone + `,"feature":"nope"}`, "400 unknown_feature feature"},
		{testbed.Key, `{` + phone + `,"featrue":"payout"}`, "400 invalid_request featrue"},
		{testbed.Key, `{` + phone + `,"id":""}`, "400 invalid_request id"},
		{testbed.Key, `{` + phone + `,"id":"a\nb"}`, "400 invalid_request id"},
		{testbed.Key, `{` + phone + `,"id":"` + strings.Repeat("x", 129) + `"}`, "400 invalid_request id"},
		{testbed.Key, `{` + phone + `,"deadline_ms":-1}`, "400 invalid_request deadline_ms"},
		{testbed.Key, `{` + phone + `,"deadline_ms":"1"}`, "400 invalid_request deadline_ms"},
		{testbed.Key, `{` + phone + `,"metadata":[1]}`, "400 invalid_request metadata"},
		{testbed.Key, `{` + phone + `,"metadata":{"a":"` + strings.Repeat("x", 4096) + `"}}`, "400 invalid_request metadata"},
		{testbed.Key, `{` + phone + `,"client_ip":"here"}`, "400 invalid_request client_ip"},
		{testbed.Key, `{` + phone + `,"last_verified_at":"01/02/2025"}`, "400 invalid_request last_verified_at"},
		{testbed.Key, `{` + phone + `,"country":"XX"}`, "400 invalid_request country"},
		{testbed.Key, `{` + phone + `}` + strings.Repeat(" ", 16<<10), "413 too_large "},
		{testbed.Key, `{"phone":447400123456}`, "400 invalid_request phone"},
		{testbed.Key, `{"phone":"07400123456"}`, "400 invalid_phone phone"},
		{testbed.Key, `{}`, "400 invalid_request phone"},
		{testbed.Key, `{` + phone, "400 invalid_request "},
		{testbed.Key, ``, "400 invalid_request "},
	} {
		overHTTP := n.Send(http.MethodPost, n.URL+"/v1/verifications", test.key, test.body)
		for _, resp := range []testbed.Response{overHTTP, testbed.Request(conn, streams.SubjectVerify, test.key, test.body)} {
			if p := resp.Problem(); fmt.Sprint(resp.Status, " ", p.Code, " ", p.Field) != test.want || p.Detail == "" {
				t.Errorf("%.60s: got %s, want %s", test.body, resp, test.want)
			}
		}
		if got := overHTTP.Header.Get("Content-Type"); got != "application/problem+json" {
			t.Errorf("%.60s: the content type is %q", test.body, got)
		}
	}
	if resp := testbed.Request(conn, streams.SubjectVerify, testbed.OtherKey, `{`+phone+`}`); resp.Status != http.StatusUnauthorized {
		t.Errorf("another tenant's key on acme's connection: %s", resp)
	}
	if wrongMethod, wrongPath := n.Get("/v1/verifications"), n.Get("/v2"); wrongMethod.Status != http.StatusMethodNotAllowed || wrongPath.Problem().Code != "not_found" {
		t.Errorf("unrouted: %s, %s", wrongMethod, wrongPath)
	}
	if stored, paid := everStored(n, bus.StreamLanes), n.Sim.Calls(sim.All, sim.All); stored != 0 || paid != 0 {
		t.Errorf("%d stored, %d paid for", stored, paid)
	}
}

func streamState(n *testbed.Node, name string) nats.StreamState {
	n.T.Helper()
	conn := n.Connect(config.ServiceUser, testbed.NATSPassword)
	defer conn.Close()
	js, err := conn.JetStream()
	if err != nil {
		n.T.Fatal(err)
	}
	info, err := js.StreamInfo(name)
	if err != nil {
		n.T.Fatal(err)
	}
	return info.State
}

func everStored(n *testbed.Node, stream string) uint64 { return streamState(n, stream).LastSeq }

func TestAnIDIsPaidForOnce(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	second := n.Role("ingest", n.NATSURL)
	request := streams.Request{ID: "order-17", Phone: cleanNumber}
	wantConflicts := func() {
		t.Helper()
		for _, other := range []streams.Request{
			{ID: request.ID, Phone: "+447400123457"}, {ID: request.ID, Phone: cleanNumber, Class: "p3"}, {ID: request.ID, Phone: cleanNumber, Class: "p0"},
		} {
			if waited, submitted := second.Post("/v1/verifications", other), n.Submit(other); waited.Problem().Code != "id_conflict" || submitted.Status != http.StatusConflict {
				t.Errorf("%+v: %s, %s", other, waited, submitted)
			}
		}
	}

	n.Sim.Set(sim.All, sim.All, sim.Behaviour{Hang: true})
	answers := make([]testbed.Response, 50)
	var callers sync.WaitGroup
	for i := range answers {
		callers.Go(func() { answers[i] = []*testbed.Node{n, second}[i%2].Post("/v1/verifications", request) })
	}
	n.Eventually("the calls", func() bool { return n.Sim.Calls(sim.All, sim.All) >= 3 })
	wantConflicts()
	n.Sim.Clear(sim.All, sim.All)
	callers.Wait()
	wantConflicts()

	second.Stop()
	n.Stop()
	answers = append(answers, n.Start().Post("/v1/verifications", request))
	for _, answer := range answers {
		if answer.Status != http.StatusOK || string(answer.Body) != string(answers[0].Body) {
			t.Fatalf("got %s\nand %s", answer, answers[0])
		}
	}
	for _, provider := range []string{sim.Twilio, sim.Vonage, sim.HLR} {
		if calls := n.Sim.Calls(provider, sim.All); calls != 1 {
			t.Errorf("%s was paid %d times", provider, calls)
		}
	}

	theirs := n.Send(http.MethodPost, n.URL+"/v1/verifications", testbed.OtherKey, streams.Request{ID: request.ID, Phone: ukPrefix + sim.EndSwapped})
	if theirs.Verdict().Decision != "deny" || n.Lookup(request.ID).Verdict().Decision != "allow" {
		t.Errorf("another tenant's use of the id: %s", theirs)
	}
}
