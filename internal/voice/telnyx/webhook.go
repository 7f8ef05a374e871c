package telnyx

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/internal/voice/call"
)

// The headers of a webhook.
const (
	SignatureHeader = "Telnyx-Signature-Ed25519"
	TimestampHeader = "Telnyx-Timestamp"
)

// maxSkew is how far a webhook's timestamp may be from our clock.
const maxSkew = 5 * time.Minute

// Errors of ParseEvent.
var (
	ErrMalformed  = errors.New("not a version 2 Telnyx event: set the application's webhook_api_version to 2")
	ErrIrrelevant = errors.New("an event that calls have no use for")
)

// plainWord is what a cause or status must look like to be kept and shown.
var plainWord = regexp.MustCompile(`^[a-z_]{1,32}$`)

// Authentic reports whether the holder of key signed this very body lately.
func Authentic(key ed25519.PublicKey, header http.Header, body []byte, now time.Time) bool {
	timestamp := header.Get(TimestampHeader)
	unix, err := strconv.ParseInt(timestamp, 10, 64)
	if skew := int64(maxSkew / time.Second); err != nil || unix < now.Unix()-skew || unix > now.Unix()+skew {
		return false
	}
	signature, err := base64.StdEncoding.DecodeString(header.Get(SignatureHeader))
	if err != nil || len(key) != ed25519.PublicKeySize {
		return false
	}
	return ed25519.Verify(key, append([]byte(timestamp+"|"), body...), signature)
}

type eventPayload struct {
	ControlID    string         `json:"call_control_id"`
	ConnectionID stringOrNumber `json:"connection_id"`
	ClientState  string         `json:"client_state"`
	Status       string         `json:"status"`
	Digits       stringOrNumber `json:"digits"`
	Result       string         `json:"result"`
	Cause        string         `json:"hangup_cause"`
	SIP          stringOrNumber `json:"sip_hangup_cause"`
}

// ParseEvent reads an authentic webhook. The state is that of the [Step] that
// dialled the leg, or somebody else's if the leg is not ours.
func ParseEvent(body []byte) (state string, event call.Event, err error) {
	var envelope struct {
		Data struct {
			Type    string          `json:"event_type"`
			Payload json.RawMessage `json:"payload"`
		} `json:"data"`
	}
	if json.Unmarshal(body, &envelope) != nil || envelope.Data.Type == "" {
		return "", call.Event{}, ErrMalformed
	}
	var p eventPayload
	// Other kinds of event give these names other types, so an error counts
	// only once the kind is known to be one of ours.
	unreadable := json.Unmarshal(envelope.Data.Payload, &p)

	event = call.Event{Connection: string(p.ConnectionID), ControlID: p.ControlID}
	switch envelope.Data.Type {
	case "call.initiated":
		event.Initiated = true
	case "call.answered":
		event.Answered = true
	case "call.machine.detection.ended":
		event.Machine = p.Result == "machine"
	case "call.gather.ended":
		event.Gathered = &call.Gathered{Status: word(p.Status)}
		if len(p.Digits) == 1 { // a customer may key in anything, a PIN included
			event.Gathered.Digits = string(p.Digits)
		}
	case "call.speak.ended":
		event.Spoken = true
	case "call.hangup":
		event.Cleared = &call.Cleared{Cause: word(p.Cause)}
		if sip, err := strconv.Atoi(string(p.SIP)); err == nil && 100 <= sip && sip <= 699 {
			event.Cleared.SIP = sip
		}
	default:
		return "", call.Event{}, ErrIrrelevant
	}
	if unreadable != nil {
		return "", call.Event{}, ErrMalformed
	}
	decoded, err := base64.StdEncoding.DecodeString(p.ClientState)
	if err != nil {
		return "", call.Event{}, ErrIrrelevant
	}
	return string(decoded), event, nil
}

func word(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "unspecified"
}
