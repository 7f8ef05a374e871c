package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/fusion"
)

// Controls lists the routes of the control API, for people.
const Controls = `PUT, DELETE  /sim/providers/PROVIDER[/COUNTRY]   set a behaviour, such as {"latency": "80ms", "error_share": 0.5}
PUT, DELETE  /sim/numbers/NUMBER                 set a number's facts, such as {"swapped_ago": "2h"}
PUT          /sim/presets/slow                   make every provider a slow carrier; takes {"sigma": 0.6}
GET          /sim/providers                      the behaviours in force
GET          /sim/calls                          lookups so far, by provider and country
GET          /sim/calls/NUMBER                   lookups of one number, by provider
GET          /sim/providers.yaml                 a providers section for this simulator
POST         /sim/reset                          forget behaviours, numbers and counts
`

// duration is a time.Duration that JSON writes as "80ms".
type duration time.Duration

func (d duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	*d = duration(parsed)
	return err
}

type behaviourJSON struct {
	Behaviour
	Latency        duration `json:"latency,omitempty"`
	SlowLatency    duration `json:"slow_latency,omitempty"`
	RetryAfter     duration `json:"retry_after,omitempty"`
	AuthorizeAfter duration `json:"authorize_after,omitempty"`
}

type numberJSON struct {
	Number
	Findings   []fusion.Facts `json:"findings"`
	SwappedAgo duration       `json:"swapped_ago"`
}

func (s *Sim) routeControls() {
	for _, path := range []string{"/sim/providers/{provider}", "/sim/providers/{provider}/{country}"} {
		s.control("PUT "+path, s.putBehaviour)
		s.control("DELETE "+path, func(r *http.Request) error { return s.set(r.PathValue("provider"), r.PathValue("country"), nil) })
	}
	s.control("PUT /sim/numbers/{number}", s.putNumber)
	s.control("DELETE /sim/numbers/{number}", func(r *http.Request) error { return s.setNumber(r.PathValue("number"), nil) })
	s.control("PUT /sim/presets/{name}", s.putPreset)
	s.control("POST /sim/reset", func(*http.Request) error {
		s.Reset()
		return nil
	})
	s.mux.HandleFunc("GET /sim/providers", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, table(s, s.behaviours, func(r *activeBehaviour) behaviourJSON {
			return behaviourJSON{r.Behaviour, duration(r.Latency), duration(r.SlowLatency), duration(r.RetryAfter), duration(r.AuthorizeAfter)}
		}))
	})
	s.mux.HandleFunc("GET /sim/calls", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, table(s, s.lookups, func(count int) int { return count }))
	})
	s.mux.HandleFunc("GET /sim/calls/{number}", func(w http.ResponseWriter, r *http.Request) {
		e164, err := parseNumber(r.PathValue("number"))
		if err != nil {
			writeError(w, err)
			return
		}
		writeJSON(w, http.StatusOK, s.countsOf(e164))
	})
	s.mux.HandleFunc("GET /sim/providers.yaml", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/yaml")
		_, _ = w.Write([]byte(ProvidersYAML("http://" + r.Host)))
	})
}

// table copies one of the simulator's maps, by provider and then country.
func table[From, To any](s *Sim, from map[scope]From, convert func(From) To) map[string]map[string]To {
	to := map[string]map[string]To{}
	for _, name := range providers {
		to[name] = map[string]To{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for k, value := range from {
		to[k.provider][k.country] = convert(value)
	}
	return to
}

func (s *Sim) control(pattern string, apply func(*http.Request) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxRequestBytes)
		if err := apply(r); err != nil {
			writeError(w, err)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
}

func writeError(w http.ResponseWriter, err error) {
	writeJSON(w, http.StatusBadRequest, struct {
		Error string `json:"error"`
	}{err.Error()})
}

func decode(r *http.Request, v any) error {
	decoder := json.NewDecoder(r.Body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(v); err != nil {
		return fmt.Errorf("the body is not the JSON object expected: %w", err)
	}
	return nil
}

func (s *Sim) putBehaviour(r *http.Request) error {
	var body behaviourJSON
	if err := decode(r, &body); err != nil {
		return err
	}
	b := body.Behaviour
	b.Latency, b.SlowLatency, b.RetryAfter = time.Duration(body.Latency), time.Duration(body.SlowLatency), time.Duration(body.RetryAfter)
	b.AuthorizeAfter = time.Duration(body.AuthorizeAfter)
	return s.set(r.PathValue("provider"), r.PathValue("country"), &b)
}

func (s *Sim) putPreset(r *http.Request) error {
	body := struct {
		Sigma float64 `json:"sigma"`
	}{DefaultSigma}
	if err := decode(r, &body); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	return s.SetPreset(r.PathValue("name"), body.Sigma)
}

func (s *Sim) putNumber(r *http.Request) error {
	var body numberJSON
	if err := decode(r, &body); err != nil {
		return err
	}
	n := body.Number
	for _, fact := range body.Findings {
		n.Findings |= fact
	}
	if n.SwappedAgo = time.Duration(body.SwappedAgo); n.SwappedAgo < 0 {
		return errors.New("swapped_ago cannot be negative")
	} else if n.SwappedAgo > 0 {
		// From now on the swap ages, as a real one does.
		n.SwappedAt = time.Now().Add(-n.SwappedAgo)
	}
	return s.setNumber(r.PathValue("number"), &n)
}
