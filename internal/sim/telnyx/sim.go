// Package telnyx simulates Telnyx Call Control and the customers that it calls.
//
// It shares no code with the client that it is there to test. Its webhooks are
// signed, indented, sometimes duplicated and delivered out of order, as the
// real ones can be. A Sim is safe for concurrent use.
package telnyx

import (
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/network"
)

// The simulated account. It is the same in every process, so that one config
// file suits any simulator.
const (
	APIKey  = "sim-telnyx-key"
	From    = "+12025550100"
	Primary = "primary" // the connections that VoiceYAML names; any other works too
	Backup  = "backup"
)

// Patterns are the paths that a Sim serves, to mount it beside other handlers.
var Patterns = []string{"/v2/calls", "/v2/calls/", "/v2/messages", "/sim/telnyx/"}

// maxKept bounds the legs, and the texts, that a Sim keeps.
const maxKept = 10_000

var privateKey = sync.OnceValue(func() ed25519.PrivateKey {
	seed := sha256.Sum256([]byte("fuseline simulator"))
	return ed25519.NewKeyFromSeed(seed[:])
})

// PublicKey is the account's public key, in base64.
func PublicKey() string {
	return base64.StdEncoding.EncodeToString(privateKey()[ed25519.SeedSize:])
}

// VoiceYAML is a voice section with two routes through the simulator at
// baseURL. More of the section's keys can follow it.
func VoiceYAML(baseURL string) string {
	section := "voice:\n  routes:\n"
	for _, name := range []string{Primary, Backup} {
		section += fmt.Sprintf("    - name: %s\n      type: telnyx\n      base_url: %s\n      connection_id: %s\n"+
			"      from: %q\n      credentials: {api_key: %s, public_key: %q}\n", name, baseURL, name, From, APIKey, PublicKey())
	}
	return section
}

// Options tune a Sim. The zero value works.
type Options struct {
	// WebhookURL gets the events of dials that name no address of their own.
	WebhookURL string
	// Pace is how long a customer takes over each thing they do; 50 ms if zero.
	// An event is up to twice that late, which is what reorders them.
	Pace time.Duration
}

// Sim is the simulator, an [http.Handler].
type Sim struct {
	mux    *http.ServeMux
	client *http.Client
	pace   time.Duration
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu         sync.Mutex
	random     *rand.Rand
	webhookURL string
	faults     map[string]Fault
	legs       []*leg // oldest first
	byID       map[string]*leg
	byCommand  map[string]*leg
	texts      []Text
}

// New returns a Sim whose connections are all healthy. Close it after use.
func New(o Options) *Sim {
	if o.Pace <= 0 {
		o.Pace = 50 * time.Millisecond
	}
	s := &Sim{
		mux:        http.NewServeMux(),
		client:     &http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: network.Dialer(0), MaxIdleConnsPerHost: 64, MaxConnsPerHost: 256}},
		pace:       o.Pace,
		random:     rand.New(rand.NewPCG(0, 0)),
		webhookURL: o.WebhookURL,
		faults:     map[string]Fault{},
		byID:       map[string]*leg{},
		byCommand:  map[string]*leg{},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.routeAPI()
	s.routeControls()
	return s
}

func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.mux.ServeHTTP(w, r) }

// Close stops the customers and the webhooks, and frees requests left hanging.
func (s *Sim) Close() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.tasks.Wait()
	s.client.CloseIdleConnections()
}

// SetWebhookURL replaces [Options.WebhookURL].
func (s *Sim) SetWebhookURL(url string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.webhookURL = url
}

// Leg is one accepted dial, as the customer experienced it.
type Leg struct {
	To         string   `json:"to"`
	Connection string   `json:"connection"`
	Rang       bool     `json:"rang"`
	Answered   bool     `json:"answered"`
	Heard      []string `json:"heard"` // with SSML tags removed
	// Voice spoke last. Language is empty if it had no effect on that voice.
	Voice    string `json:"voice,omitempty"`
	Language string `json:"language,omitempty"`
	Pressed  string `json:"pressed,omitempty"`
	Ended    bool   `json:"ended"`
}

// Text is an SMS that was delivered.
type Text struct {
	To   string `json:"to"`
	Text string `json:"text"`
}

// Legs returns the legs to a number, or all of them for "", oldest first.
func (s *Sim) Legs(to string) []Leg {
	s.mu.Lock()
	defer s.mu.Unlock()
	legs := []Leg{}
	for _, l := range s.legs {
		if to == "" || l.To == to {
			seen := l.Leg
			seen.Heard = append([]string{}, l.Heard...)
			legs = append(legs, seen)
		}
	}
	return legs
}

// Texts returns the texts to a number, or all of them for "", oldest first.
func (s *Sim) Texts(to string) []Text {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(append([]Text{}, s.texts...), func(t Text) bool { return to != "" && t.To != to })
}

// spawn runs task after a delay, unless the Sim is closed first. Hold s.mu.
func (s *Sim) spawn(delay time.Duration, task func()) {
	if s.ctx.Err() != nil {
		return
	}
	s.tasks.Go(func() {
		if s.pause(delay) {
			task()
		}
	})
}

func (s *Sim) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-s.ctx.Done():
		return false
	}
}
