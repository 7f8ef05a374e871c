package telnyx

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"
)

const (
	duplicateShare   = 0.3
	deliveryAttempts = 3
	deliveryPause    = time.Second
)

type event struct {
	Data struct {
		RecordType string    `json:"record_type"`
		EventType  string    `json:"event_type"`
		ID         string    `json:"id"`
		OccurredAt time.Time `json:"occurred_at"`
		Payload    payload   `json:"payload"`
	} `json:"data"`
	Meta struct {
		Attempt     int    `json:"attempt"`
		DeliveredTo string `json:"delivered_to"`
	} `json:"meta"`
}

type payload struct {
	legIDs
	ConnectionID string    `json:"connection_id"`
	ClientState  string    `json:"client_state,omitempty"`
	From         string    `json:"from,omitempty"`
	To           string    `json:"to,omitempty"`
	Direction    string    `json:"direction,omitempty"`
	State        string    `json:"state,omitempty"`
	StartTime    time.Time `json:"start_time,omitzero"`
	Result       string    `json:"result,omitempty"`
	Status       string    `json:"status,omitempty"`
	Digit        string    `json:"digit,omitempty"`
	Digits       *string   `json:"digits,omitempty"`
	Cause        string    `json:"hangup_cause,omitempty"`
	Source       string    `json:"hangup_source,omitempty"`
	SIP          string    `json:"sip_hangup_cause,omitempty"`
}

type legIDs struct {
	ControlID string `json:"call_control_id"`
	LegID     string `json:"call_leg_id"`
	SessionID string `json:"call_session_id"`
}

func (l *leg) ids() legIDs { return legIDs{l.controlID, l.legID, l.sessionID} }

// emit sends an event of the leg's, each copy after a delay of its own. Hold s.mu.
func (s *Sim) emit(l *leg, eventType string, p payload) {
	if l.silent || l.webhookURL == "" {
		return
	}
	p.legIDs, p.ConnectionID, p.ClientState = l.ids(), l.Connection, l.state
	if eventType != "call.speak.started" && eventType != "call.speak.ended" {
		p.From, p.To = l.from, l.To
	}
	var e event
	e.Data.RecordType, e.Data.EventType, e.Data.ID = "event", eventType, newUUID()
	e.Data.OccurredAt, e.Data.Payload = time.Now().UTC(), p
	e.Meta.DeliveredTo = l.webhookURL

	copies := 1
	if s.random.Float64() < duplicateShare {
		copies++
	}
	for range copies {
		s.spawn(time.Duration(s.random.Int64N(int64(2*s.pace))), func() { s.deliver(e) })
	}
}

func (s *Sim) deliver(e event) {
	for e.Meta.Attempt = 1; !s.post(e); e.Meta.Attempt++ {
		if e.Meta.Attempt == deliveryAttempts || !s.pause(deliveryPause) {
			return
		}
	}
}

func (s *Sim) post(e event) bool {
	body, err := json.MarshalIndent(e, "", "  ")
	if err != nil {
		return false
	}
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, e.Meta.DeliveredTo, bytes.NewReader(body))
	if err != nil {
		return false
	}
	request.Header = Sign(body, time.Now())
	answer, err := s.client.Do(request)
	if err != nil {
		return false
	}
	_ = answer.Body.Close()
	return answer.StatusCode/100 == 2
}

// Sign returns the headers with which the account would send body at a time.
func Sign(body []byte, at time.Time) http.Header {
	timestamp := strconv.FormatInt(at.Unix(), 10)
	header := http.Header{}
	header.Set("Content-Type", "application/json")
	header.Set("Telnyx-Timestamp", timestamp)
	header.Set("Telnyx-Signature-Ed25519", base64.StdEncoding.EncodeToString(ed25519.Sign(privateKey(), fmt.Appendf(nil, "%s|%s", timestamp, body))))
	return header
}

func newUUID() string {
	var b [16]byte
	_, _ = rand.Read(b[:]) // never fails
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
