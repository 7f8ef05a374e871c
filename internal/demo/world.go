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

// world is everything outside the service, on one loopback address: the
// carriers, the voice network and the tenant's webhook receiver.
type world struct {
	url      string
	server   *http.Server
	carriers *sim.Sim
	phones   *telnyx.Sim
	verifier *standardwebhooks.Webhook

	mu        sync.Mutex
	broken    map[fault]bool
	delivered []streams.Verdict // the latest maxKept
}

func startWorld(webhookSecret string) (*world, error) {
	verifier, err := standardwebhooks.NewWebhook(webhookSecret)
	if err != nil {
		return nil, err
	}
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the simulator: %w", err)
	}
	w := &world{
		url: "http://" + socket.Addr().String(), carriers: sim.New(sim.Options{}), phones: telnyx.New(telnyx.Options{}),
		verifier: verifier, broken: map[fault]bool{},
	}
	for provider, behaviour := range healthy {
		w.carriers.Set(provider, sim.All, behaviour)
	}
	for _, pattern := range telnyx.Patterns {
		w.carriers.Mount(pattern, w.phones)
	}
	w.carriers.Mount("POST "+webhookPath, http.HandlerFunc(w.receive))
	w.server = &http.Server{Handler: w.carriers, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = w.server.Serve(socket) }() // until close
	return w, nil
}

func (w *world) close() {
	w.carriers.Close()
	w.phones.Close()
	w.server.Close()
}

// set breaks or mends something. The flood and the receiver look at w.broken themselves.
func (w *world) set(f fault, on bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.broken[f] = on
	behave := func(provider, country string, b sim.Behaviour) {
		switch {
		case on:
			w.carriers.Set(provider, country, b)
		case country == sim.All:
			w.carriers.Set(provider, country, healthy[provider])
		default:
			w.carriers.Clear(provider, country)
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
		w.phones.Set(telnyx.Primary, state)
	}
}

// breakUntil breaks something until the function that it returns is called.
func (w *world) breakUntil(f fault) (mend func()) {
	w.set(f, true)
	return sync.OnceFunc(func() { w.set(f, false) })
}

func (w *world) isBroken(f fault) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.broken[f]
}

func (w *world) buttons() []button {
	all := slices.Clone(buttons)
	for i := range all {
		all[i].On = w.isBroken(all[i].Name)
	}
	return all
}

// receive takes a webhook as a tenant should: only with a good signature.
func (w *world) receive(rw http.ResponseWriter, r *http.Request) {
	if w.isBroken(receiver) {
		rw.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(rw, r.Body, 1<<20))
	if err != nil || w.verifier.Verify(body, r.Header) != nil {
		rw.WriteHeader(http.StatusUnauthorized)
		return
	}
	var event struct {
		Type string          `json:"type"`
		Data streams.Verdict `json:"data"`
	}
	if json.Unmarshal(body, &event) == nil && event.Type == "verification.decided" {
		w.mu.Lock()
		w.delivered = lastOf(append(w.delivered, event.Data), maxKept)
		w.mu.Unlock()
	}
	rw.WriteHeader(http.StatusNoContent)
}

// finalWebhook finds the final verdict on id among those delivered.
func (w *world) finalWebhook(id string) (streams.Verdict, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, v := range slices.Backward(w.delivered) {
		if v.ID == id && v.Final {
			return v, true
		}
	}
	return streams.Verdict{}, false
}

func lastOf[T any](all []T, n int) []T { return all[max(0, len(all)-n):] }
