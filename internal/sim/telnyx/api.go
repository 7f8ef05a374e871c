package telnyx

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"time"
	"unicode/utf8"
)

const (
	// dedupWindow is how long a repeated command_id has no effect.
	dedupWindow = 60 * time.Second
	// routingPaths is how many paths a dial may try, each for timeout_secs. Telnyx gives no number.
	routingPaths = 3
	maxPayload   = 3000
	maxBody      = 64 << 10
)

var e164 = regexp.MustCompile(`^\+[1-9][0-9]{4,14}$`)

type command struct {
	CommandID   string `json:"command_id"`
	ClientState string `json:"client_state"`
}

func (c command) stateIsBase64() bool {
	_, err := base64.StdEncoding.DecodeString(c.ClientState)
	return err == nil
}

type dialRequest struct {
	command
	ConnectionID   string `json:"connection_id"`
	From           string `json:"from"`
	To             string `json:"to"`
	WebhookURL     string `json:"webhook_url"`
	Detection      string `json:"answering_machine_detection"`
	TimeoutSecs    int    `json:"timeout_secs"`
	RetryOnTimeout *bool  `json:"retry_on_timeout"` // true unless given
}

// actionRequest is the body of any action on a leg.
type actionRequest struct {
	command
	Payload       string `json:"payload"`
	PayloadType   string `json:"payload_type"`
	Voice         string `json:"voice"`
	Language      string `json:"language"`
	ValidDigits   string `json:"valid_digits"`
	Tries         int    `json:"maximum_tries"`
	TimeoutMillis int    `json:"timeout_millis"`
}

type response struct {
	status int // 0: never answer
	body   any
}

func (r response) write(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(r.status)
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(r.body) // the caller has gone
}

func success(data any) response {
	return response{http.StatusOK, struct {
		Data any `json:"data"`
	}{data}}
}

type apiError struct {
	Code   string `json:"code"`
	Title  string `json:"title"`
	Source struct {
		Pointer string `json:"pointer"`
	} `json:"source,omitzero"`
}

type errorBody struct {
	Errors    []apiError `json:"errors"`
	Telephony struct {
		Code string `json:"error_code"`
	} `json:"telnyx_error,omitzero"`
}

func failure(status int, code, title string) response {
	return response{status, errorBody{Errors: []apiError{{Code: code, Title: title}}}}
}

func invalid(field string) response {
	e := apiError{Code: "10015", Title: "Missing or invalid parameter"}
	e.Source.Pointer = "/" + field
	return response{http.StatusUnprocessableEntity, errorBody{Errors: []apiError{e}}}
}

func unavailable() response {
	return failure(http.StatusServiceUnavailable, "10007", "Service unavailable")
}

func noSuchLeg() response {
	return failure(http.StatusUnprocessableEntity, "90015", "No such call")
}

func decode(w http.ResponseWriter, r *http.Request, v any) bool {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	return err == nil && json.Unmarshal(body, v) == nil
}

func (s *Sim) routeAPI() {
	handle(s, "POST /v2/calls", s.dial)
	handle(s, "GET /v2/calls/{id}", s.status)
	handle(s, "POST /v2/calls/{id}/actions/{action}", s.act)
	handle(s, "POST /v2/messages", s.text)
}

// handle checks the key, reads the body and runs serve under the lock.
func handle[Body any](s *Sim, pattern string, serve func(*http.Request, Body) response) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		var body Body
		var answer response
		switch {
		case r.Header.Get("Authorization") != "Bearer "+APIKey:
			answer = failure(http.StatusUnauthorized, "10009", "Authentication failed")
		case r.Method == http.MethodPost && !decode(w, r, &body):
			answer = failure(http.StatusBadRequest, "10015", "The body is not the JSON expected")
		default:
			s.mu.Lock()
			answer = serve(r, body)
			s.mu.Unlock()
		}
		if answer.status == 0 {
			select {
			case <-r.Context().Done():
			case <-s.ctx.Done():
			}
			answer = unavailable()
		}
		answer.write(w)
	})
}

// outage is the response of a connection that takes no commands.
func (s *Sim) outage(connection string) (response, bool) {
	switch s.faults[connection] {
	case HTTP503:
		return unavailable(), true
	case Hang:
		return response{}, true
	default:
		return response{}, false
	}
}

// afterEffect returns r, the response to a command that has just taken effect,
// unless the connection loses responses.
func (s *Sim) afterEffect(l *leg, r response) response {
	if s.faults[l.Connection] == LostResponse {
		return unavailable()
	}
	return r
}

func (l *leg) describe(alive bool) response {
	return success(struct {
		legIDs
		RecordType string `json:"record_type"`
		Alive      bool   `json:"is_alive"`
	}{l.ids(), "call", alive})
}

func (s *Sim) dial(_ *http.Request, d dialRequest) response {
	if answer, out := s.outage(d.ConnectionID); out {
		return answer
	}
	fault := s.faults[d.ConnectionID]
	switch {
	case d.ConnectionID == "":
		return invalid("connection_id")
	case !e164.MatchString(d.From):
		return invalid("from")
	case !e164.MatchString(d.To):
		return invalid("to")
	case !d.stateIsBase64():
		return invalid("client_state")
	case fault == Throttled:
		return failure(http.StatusTooManyRequests, "90103", "Too many dials a second")
	case fault == Barred:
		body := errorBody{Errors: []apiError{{Code: "10010", Title: "The destination country is not allowed"}}}
		body.Telephony.Code = "D13"
		return response{http.StatusForbidden, body}
	}
	if first := s.byCommand[d.CommandID]; first != nil && time.Since(first.started) < dedupWindow {
		return first.describe(false)
	}
	l := &leg{
		Leg:       Leg{To: d.To, Connection: d.ConnectionID},
		controlID: "v3:" + rand.Text(), legID: newUUID(), sessionID: newUUID(),
		from: d.From, webhookURL: cmp.Or(d.WebhookURL, s.webhookURL), state: d.ClientState,
		dialCommand: d.CommandID, started: time.Now().UTC(), commands: map[string]time.Time{},
		detectMachine: d.Detection != "" && d.Detection != "disabled", silent: fault == Silent,
	}
	if d.RetryOnTimeout == nil || *d.RetryOnTimeout {
		l.ringsOnFor = routingPaths * time.Duration(cmp.Or(d.TimeoutSecs, 30)) * time.Second
	}
	s.remember(l)
	if !l.silent {
		s.ring(l)
	}
	return s.afterEffect(l, l.describe(false))
}

func (s *Sim) remember(l *leg) {
	if len(s.legs) == maxKept {
		oldest := s.legs[0]
		s.legs = s.legs[1:]
		delete(s.byID, oldest.controlID)
		if s.byCommand[oldest.dialCommand] == oldest {
			delete(s.byCommand, oldest.dialCommand)
		}
	}
	s.legs = append(s.legs, l)
	s.byID[l.controlID] = l
	if l.dialCommand != "" {
		s.byCommand[l.dialCommand] = l
	}
}

func (s *Sim) status(r *http.Request, _ struct{}) response {
	l := s.byID[r.PathValue("id")]
	if l == nil {
		return noSuchLeg()
	}
	if answer, out := s.outage(l.Connection); out {
		return answer
	}
	return l.describe(!l.Ended && !l.silent)
}

func (s *Sim) act(r *http.Request, a actionRequest) response {
	l := s.byID[r.PathValue("id")]
	if l == nil {
		return noSuchLeg()
	}
	if answer, out := s.outage(l.Connection); out {
		return answer
	}
	ok := success(struct {
		Result string `json:"result"`
	}{"ok"})
	if at, repeat := l.commands[a.CommandID]; repeat && time.Since(at) < dedupWindow {
		return ok
	}
	action := r.PathValue("action")
	if answer, refused := l.refuse(action, a); refused {
		return answer
	}
	if a.CommandID != "" {
		l.commands[a.CommandID] = time.Now()
	}
	l.state = cmp.Or(a.ClientState, l.state)
	switch {
	case action == "speak":
		s.speak(l, a)
	case action == "gather_using_speak":
		a.ValidDigits = cmp.Or(a.ValidDigits, "0123456789#*")
		a.Tries, a.TimeoutMillis = cmp.Or(a.Tries, 3), cmp.Or(a.TimeoutMillis, 60_000)
		s.gather(l, a)
	case l.Answered:
		s.hangUp(l, hangupCause{"normal_clearing", "caller", "200"})
	default:
		s.hangUp(l, hangupCause{"originator_cancel", "caller", "487"})
	}
	return s.afterEffect(l, ok)
}

func (l *leg) refuse(action string, a actionRequest) (response, bool) {
	speaks := action == "speak" || action == "gather_using_speak"
	switch {
	case !speaks && action != "hangup":
		return failure(http.StatusNotFound, "10005", "The simulator does not play this action"), true
	case !a.stateIsBase64():
		return invalid("client_state"), true
	case speaks && (a.Payload == "" || utf8.RuneCountInString(a.Payload) > maxPayload):
		return invalid("payload"), true
	case speaks && a.Voice == "":
		return invalid("voice"), true
	case l.Ended:
		return failure(http.StatusUnprocessableEntity, "90018", "The call has ended"), true
	case speaks && !l.Answered:
		return failure(http.StatusUnprocessableEntity, "90034", "The call is not answered yet"), true
	default:
		return response{}, false
	}
}

type textRequest struct {
	From    string `json:"from"`
	Profile string `json:"messaging_profile_id"`
	To      string `json:"to"`
	Text    string `json:"text"`
}

func (s *Sim) text(_ *http.Request, t textRequest) response {
	switch {
	case !e164.MatchString(t.To):
		return invalid("to")
	case t.From == "" && t.Profile == "":
		return invalid("from")
	case t.Text == "":
		return invalid("text")
	}
	if len(s.texts) == maxKept {
		s.texts = s.texts[1:]
	}
	s.texts = append(s.texts, Text{To: t.To, Text: t.Text})
	return success(struct {
		RecordType string `json:"record_type"`
		ID         string `json:"id"`
		Direction  string `json:"direction"`
		Type       string `json:"type"`
		Text       string `json:"text"`
	}{"message", newUUID(), "outbound", "SMS", t.Text})
}
