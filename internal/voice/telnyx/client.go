// Package telnyx speaks Telnyx Call Control: the commands that a call needs,
// and the signed webhooks that say what came of them.
package telnyx

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/voice/call"
)

const maxResponse = 1 << 20

// Client sends commands through one connection of an account. It never
// repeats one by itself. It is safe for concurrent use.
type Client struct {
	HTTP               *http.Client
	BaseURL            string // scheme and host
	APIKey             string
	ConnectionID       string
	From               string
	MessagingProfileID string // optional
}

// Step identifies a command, so that Telnyx ignores its repeats, and carries
// the state that Telnyx echoes in the leg's events.
type Step struct {
	CommandID string
	State     string
}

// Speech is text to be read aloud. It is never taken for markup.
type Speech struct {
	Text, Voice, Language string
}

// Dial describes a leg to be placed.
type Dial struct {
	To          string
	RingTimeout time.Duration
	TimeLimit   time.Duration // Telnyx hangs up after it, even if we never do
	WebhookURL  string        // empty: the one set on the connection
}

// Gather describes the wait for one key.
type Gather struct {
	Keys     string
	Readings int
	Timeout  time.Duration // after each reading
}

type stepBody struct {
	CommandID   string `json:"command_id"`
	ClientState string `json:"client_state"`
}

func (s Step) body() stepBody {
	return stepBody{s.CommandID, base64.StdEncoding.EncodeToString([]byte(s.State))}
}

type speechBody struct {
	Payload     string `json:"payload"`
	PayloadType string `json:"payload_type"`
	Voice       string `json:"voice"`
	Language    string `json:"language,omitempty"`
}

func (s Speech) body() speechBody { return speechBody{s.Text, "text", s.Voice, s.Language} }

// Dial places a leg.
func (c *Client) Dial(ctx context.Context, step Step, d Dial) call.Reply {
	return c.do(ctx, http.MethodPost, "/calls", struct {
		stepBody
		ConnectionID  string `json:"connection_id"`
		From          string `json:"from"`
		To            string `json:"to"`
		TimeoutSecs   int    `json:"timeout_secs"`
		TimeLimitSecs int    `json:"time_limit_secs"`
		WebhookURL    string `json:"webhook_url,omitempty"`
		// Unless told not to, Telnyx rings on past timeout_secs by its other paths.
		RetryOnTimeout bool `json:"retry_on_timeout"`
	}{step.body(), c.ConnectionID, c.From, d.To, seconds(d.RingTimeout, 5, 600), seconds(d.TimeLimit, 30, 14400), d.WebhookURL, false})
}

// Check asks whether a leg is alive.
func (c *Client) Check(ctx context.Context, controlID string) call.Reply {
	return c.do(ctx, http.MethodGet, "/calls/"+url.PathEscape(controlID), nil)
}

// Gather speaks, and waits for one key.
func (c *Client) Gather(ctx context.Context, controlID string, step Step, s Speech, g Gather) call.Reply {
	return c.act(ctx, controlID, "gather_using_speak", struct {
		stepBody
		speechBody
		ValidDigits   string `json:"valid_digits"`
		MinimumDigits int    `json:"minimum_digits"`
		MaximumDigits int    `json:"maximum_digits"`
		MaximumTries  int    `json:"maximum_tries"`
		TimeoutMillis int64  `json:"timeout_millis"`
	}{step.body(), s.body(), g.Keys, 1, 1, g.Readings, g.Timeout.Milliseconds()})
}

// Speak reads text aloud.
func (c *Client) Speak(ctx context.Context, controlID string, step Step, s Speech) call.Reply {
	return c.act(ctx, controlID, "speak", struct {
		stepBody
		speechBody
	}{step.body(), s.body()})
}

// Hangup ends a leg.
func (c *Client) Hangup(ctx context.Context, controlID string, step Step) call.Reply {
	return c.act(ctx, controlID, "hangup", step.body())
}

// Text sends an SMS. Sending it again would deliver it again.
func (c *Client) Text(ctx context.Context, to, text string) call.Reply {
	return c.do(ctx, http.MethodPost, "/messages", struct {
		From               string `json:"from"`
		To                 string `json:"to"`
		Text               string `json:"text"`
		MessagingProfileID string `json:"messaging_profile_id,omitempty"`
	}{c.From, to, text, c.MessagingProfileID})
}

func (c *Client) act(ctx context.Context, controlID, action string, body any) call.Reply {
	return c.do(ctx, http.MethodPost, "/calls/"+url.PathEscape(controlID)+"/actions/"+action, body)
}

// do never passes on an error's text, which can hold a URL or a number.
func (c *Client) do(ctx context.Context, method, path string, body any) call.Reply {
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	request, err := c.newRequest(ctx, method, path, body)
	if err != nil {
		return call.Reply{Status: call.Unsent, Detail: "the request could not be built"}
	}
	response, err := c.HTTP.Do(request)
	switch {
	case err != nil && !connected.Load():
		return call.Reply{Status: call.Unsent, Detail: "no connection to the carrier"}
	case err != nil && ctx.Err() != nil:
		return call.Reply{Status: call.Unknown, Detail: "no response in time"}
	case err != nil:
		return call.Reply{Status: call.Unknown, Detail: "the connection broke"}
	}
	defer func() { _ = response.Body.Close() }()
	// The status alone is enough to go on, if the body is cut short.
	raw, _ := io.ReadAll(io.LimitReader(response.Body, maxResponse))
	return readReply(response, raw)
}

func (c *Client) newRequest(ctx context.Context, method, path string, body any) (*http.Request, error) {
	var payload bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&payload).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(c.BaseURL, "/")+"/v2"+path, &payload)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.APIKey)
	request.Header.Set("Accept", "application/json")
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, nil
}

func seconds(d time.Duration, least, most int) int {
	return min(max(int(d/time.Second), least), most)
}
