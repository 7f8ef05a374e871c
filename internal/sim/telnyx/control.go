package telnyx

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
)

// Fault is a way for a connection to be broken.
type Fault string

// The faults.
const (
	Healthy      Fault = "healthy"
	SIP503       Fault = "sip_503"       // dials are accepted, then hang up with SIP 503 without ringing
	Down         Fault = "down"          // as SIP503, and calls in progress are dropped too
	HTTP503      Fault = "http_503"      // every command is answered with a 503, and has no effect
	Hang         Fault = "hang"          // no command is answered, or has any effect
	LostResponse Fault = "lost_response" // a command takes effect but is answered with a 503; a repeat gets a 200
	Silent       Fault = "silent"        // dials are accepted, nothing rings and no event comes
	Throttled    Fault = "throttled"     // dials are answered with a 429
	Barred       Fault = "barred"        // dials are answered with a 403: the country is not allowed
)

var faults = []Fault{Healthy, SIP503, Down, HTTP503, Hang, LostResponse, Silent, Throttled, Barred}

// Set gives a connection a fault, or with Healthy takes it away.
func (s *Sim) Set(connection string, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if fault == Healthy {
		delete(s.faults, connection)
		return
	}
	s.faults[connection] = fault
	for _, l := range s.legs {
		if fault == Down && l.Connection == connection {
			s.hangUp(l, networkFailure)
		}
	}
}

// Press presses a key for a customer who is listening to the message.
func (s *Sim) Press(to, key string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.legs {
		if l.To == to && l.gather != nil {
			s.press(l, key)
			return nil
		}
	}
	return errors.New("no call to that number is waiting for a key")
}

func (s *Sim) routeControls() {
	s.mux.HandleFunc("PUT /sim/telnyx/connections/{id}", func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			Fault Fault `json:"fault"`
		}
		if !decode(w, r, &body) || !slices.Contains(faults, body.Fault) {
			http.Error(w, fmt.Sprintf(`send {"fault": F}, where F is one of %s`, faults), http.StatusBadRequest)
			return
		}
		s.Set(r.PathValue("id"), body.Fault)
		w.WriteHeader(http.StatusNoContent)
	})
	s.mux.HandleFunc("POST /sim/telnyx/press", func(w http.ResponseWriter, r *http.Request) {
		var body struct {
			To  string `json:"to"`
			Key string `json:"key"`
		}
		if !decode(w, r, &body) || len(body.Key) != 1 {
			http.Error(w, `send {"to": NUMBER, "key": "1"}`, http.StatusBadRequest)
			return
		}
		if err := s.Press(body.To, body.Key); err != nil {
			http.Error(w, err.Error(), http.StatusConflict)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
	s.mux.HandleFunc("GET /sim/telnyx/log", func(w http.ResponseWriter, _ *http.Request) {
		response{http.StatusOK, struct {
			Legs  []Leg  `json:"legs"`
			Texts []Text `json:"texts"`
		}{s.Legs(""), s.Texts("")}}.write(w)
	})
}
