package config

import (
	"crypto/ed25519"
	"encoding/base64"
	"regexp"
	"time"
	"unicode/utf8"
)

// Voice configures verification calls, which are off without routes.
type Voice struct {
	Language string `yaml:"language"`
	Voice    string `yaml:"voice"`
	// Speaker is the voice in use: Voice if the file gives it, and otherwise one that speaks Language.
	Speaker      string
	BackupNotice string `yaml:"backup_notice,private"`
	// Confirmation and Goodbye are spoken after an answer and after none, and
	// Receipt is sent by SMS. They may hold {result} and {case_number}.
	Confirmation string        `yaml:"confirmation,private"`
	Goodbye      string        `yaml:"goodbye,private"`
	Receipt      string        `yaml:"receipt,private"`
	RingTimeout  time.Duration `yaml:"ring_timeout"`
	InputTimeout time.Duration `yaml:"input_timeout"`
	// EventTimeout is how late a carrier's event may be.
	EventTimeout time.Duration `yaml:"event_timeout"`
	// Routes are in order of preference.
	Routes  []Route `yaml:"routes"`
	Breaker Breaker `yaml:"breaker"`
	// CountAsFailure lists further hangup causes to blame on the route.
	CountAsFailure []string `yaml:"count_as_failure"`
}

// Route is one way to place a call.
type Route struct {
	Name               string           `yaml:"name"`
	Type               string           `yaml:"type"`
	BaseURL            string           `yaml:"base_url,private"`
	ConnectionID       string           `yaml:"connection_id"`
	From               string           `yaml:"from,private"`
	MessagingProfileID string           `yaml:"messaging_profile_id"`
	Timeout            time.Duration    `yaml:"timeout"`
	Credentials        RouteCredentials `yaml:"credentials"`
}

// RouteCredentials are a Telnyx account's.
type RouteCredentials struct {
	APIKey Secret `yaml:"api_key"`
	// PublicKey checks webhooks: 32 bytes of Ed25519 key in base64.
	PublicKey Secret `yaml:"public_key"`
}

// routeTelnyx is the only type of [Route].
const routeTelnyx = "telnyx"

// VoicePrefix turns a route's name into the provider name of its breakers.
const VoicePrefix = "voice-"

const maxVoiceText = 400

var e164 = regexp.MustCompile(`^\+[1-9]\d{4,14}$`)

func (v *Voice) resolve(r *report) {
	required(r, &v.Language, &v.Voice, &v.Confirmation, &v.Goodbye, &v.Receipt)
	v.chooseSpeaker(r)
	for _, text := range []*string{&v.BackupNotice, &v.Confirmation, &v.Goodbye, &v.Receipt} {
		if utf8.RuneCountInString(*text) > maxVoiceText {
			r.fault(text, "must be at most %d characters", maxVoiceText)
		}
	}
	between(r, &v.RingTimeout, 5*time.Second, 10*time.Minute)
	positive(r, &v.InputTimeout, &v.EventTimeout)
	v.Breaker.resolve(r)
	eachOneOf(r, v.CountAsFailure, "normal_clearing", "user_busy", "call_rejected", "timeout", "no_answer",
		"not_found", "originator_cancel", "time_limit", "unspecified")
	seen := names{}
	for i := range v.Routes {
		route := &v.Routes[i]
		seen.add(r, &route.Name)
		oneOf(r, &route.Type, route.Type, routeTelnyx)
		checkBaseURL(r, &route.BaseURL)
		between(r, &route.Timeout, time.Millisecond, 15*time.Second)
		required(r, &route.ConnectionID, &route.From)
		if !e164.MatchString(route.From) {
			r.fault(&route.From, "must be a number in international form: a + and then only digits")
		}
		keys := &route.Credentials
		required(r, &keys.APIKey, &keys.PublicKey)
		checkPrintable(r, &keys.APIKey)
		if key, err := base64.StdEncoding.DecodeString(keys.PublicKey.Reveal()); err != nil || len(key) != ed25519.PublicKeySize {
			r.fault(&keys.PublicKey, "must be the account's Ed25519 public key: 32 bytes in base64")
		}
	}
}
