package demo

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/streams"
)

// fault names something that can be broken.
type fault string

const (
	vonageGermany fault = "vonage-germany"
	twilioGermany fault = "twilio-germany"
	twilioNigeria fault = "twilio-nigeria"
	hlrCredit     fault = "hlr-credit"
	flood         fault = "flood"
	primaryRoute  fault = "primary-route"
	receiver      fault = "webhook-receiver"
)

// button is a fault as the console offers it.
type button struct {
	Name  fault  `json:"name"`
	Label string `json:"label"`
	On    bool   `json:"on"`
}

var buttons = []button{
	{Name: vonageGermany, Label: "Vonage fails in Germany"},
	{Name: twilioGermany, Label: "Twilio fails in Germany"},
	{Name: twilioNigeria, Label: "Twilio hangs in Nigeria"},
	{Name: hlrCredit, Label: "HLR credit runs out"},
	{Name: flood, Label: "Flood of batch requests"},
	{Name: primaryRoute, Label: "Primary voice route fails"},
	{Name: receiver, Label: "Webhook receiver fails"},
}

var healthy = map[string]sim.Behaviour{
	sim.Twilio: {Latency: 16 * time.Millisecond, Sigma: 0.15},
	sim.Vonage: {Latency: 20 * time.Millisecond, Sigma: 0.15},
	sim.HLR:    {Latency: 26 * time.Millisecond, Sigma: 0.15},
}

const (
	webhookPath = "/webhook"
	maxKept     = 256
)

// simulators are everything outside the service, on one loopback address: the
// carriers, the voice network and the tenant's webhook receiver.
type simulators struct {
	url      string
	server   *http.Server
	carriers *sim.Sim
	telnyx   *telnyx.Sim
	verifier *standardwebhooks.Webhook

	mu        sync.Mutex
	broken    map[fault]bool
	delivered []streams.Verdict // the latest maxKept
}

func startSimulators(webhookSecret string) (*simulators, error) {
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	if err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the simulator: %w", err)
	}
	s := &simulators{
		url: "http://" + socket.Addr().String(), carriers: sim.New(sim.Options{}), telnyx: telnyx.New(telnyx.Options{}),
		verifier: verifier, broken: map[fault]bool{},
	}
	for provider, behaviour := range healthy {
		s.carriers.Set(provider, sim.All, behaviour)
	}
	for _, pattern := range telnyx.Patterns {
		s.carriers.Mount(pattern, s.telnyx)
	}
	s.carriers.Mount("POST "+webhookPath, http.HandlerFunc(s.receive))
	s.server = &http.Server{Handler: s.carriers, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = s.server.Serve(socket) }() // until close
	return s, nil
}

func (s *simulators) close() {
	s.carriers.Close()
	s.telnyx.Close()
	s.server.Close()
}

// set turns a fault on or off. The flood and the webhook receiver need nothing
// more here, because they read s.broken.
func (s *simulators) set(f fault, on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken[f] = on
	behave := func(provider, country string, b sim.Behaviour) {
		switch {
		case on:
			s.carriers.Set(provider, country, b)
		case country == sim.All:
			s.carriers.Set(provider, country, healthy[provider])
		default:
			s.carriers.Clear(provider, country)
		}
	}
	failing := sim.Behaviour{Latency: 10 * time.Millisecond, ErrorStatus: http.StatusServiceUnavailable}
	switch f {
	case vonageGermany:
		behave(sim.Vonage, "DE", failing)
	case twilioGermany:
		behave(sim.Twilio, "DE", failing)
	case twilioNigeria:
		behave(sim.Twilio, "NG", sim.Behaviour{Hang: true})
	case hlrCredit:
		behave(sim.HLR, sim.All, sim.Behaviour{SpentCredit: true})
	case primaryRoute:
		state := telnyx.Healthy
		if on {
			state = telnyx.SIP503
		}
		s.telnyx.Set(telnyx.Primary, state)
	}
}

// inject turns a fault on until the function that it returns is called.
func (s *simulators) inject(f fault) (restore func()) {
	s.set(f, true)
	return sync.OnceFunc(func() { s.set(f, false) })
}

func (s *simulators) isBroken(f fault) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.broken[f]
}

func (s *simulators) buttons() []button {
	all := slices.Clone(buttons)
	for i := range all {
		all[i].On = s.isBroken(all[i].Name)
	}
	return all
}

// receive is the tenant's webhook endpoint. It accepts only a valid signature.
func (s *simulators) receive(w http.ResponseWriter, r *http.Request) {
	if s.isBroken(receiver) {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<20))
	if err != nil || s.verifier.Verify(body, r.Header) != nil {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	var event struct {
		Type string          `json:"type"`
		Data streams.Verdict `json:"data"`
	}
	if json.Unmarshal(body, &event) == nil && event.Type == "verification.decided" {
		s.mu.Lock()
		s.delivered = append(s.delivered, event.Data)
		s.delivered = s.delivered[max(0, len(s.delivered)-maxKept):]
		s.mu.Unlock()
	}
	w.WriteHeader(http.StatusNoContent)
}

// revisedWebhook finds a final verdict on id that replaces the first, among those delivered.
func (s *simulators) revisedWebhook(id string) (streams.Verdict, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range slices.Backward(s.delivered) {
		if v.ID == id && v.Final && v.Revision > 1 {
			return v, true
		}
	}
	return streams.Verdict{}, false
}
