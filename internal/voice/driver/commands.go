package driver

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/network"
	"github.com/fuseline/fuseline/internal/voice"
	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/internal/voice/telnyx"
)

func newHTTPClient() *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, DialContext: network.Dialer(0), ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: seats, IdleConnTimeout: 30 * time.Second,
			// Otherwise a dead HTTP/2 connection would take every command with it.
			HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 5 * time.Second},
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// command sends one of a call's commands to the carrier.
func (d *Driver) command(ctx context.Context, cfg *config.Config, c *call.Call, a call.Action) call.Reply {
	v, leg := &cfg.Voice, c.Legs[a.Leg]
	route := voice.RouteOf(cfg, a.Route, leg.Account)
	if route == nil {
		return call.Reply{Status: call.Refused, Detail: "the route is no longer configured"}
	}
	ctx, cancel := context.WithTimeout(ctx, route.Timeout)
	defer cancel()

	client := telnyx.Client{
		HTTP: d.http, BaseURL: route.BaseURL, APIKey: route.Credentials.APIKey.Reveal(),
		ConnectionID: leg.Connection, From: route.From, MessagingProfileID: route.MessagingProfileID,
	}
	step := telnyx.Step{CommandID: a.CommandID, State: voice.LegRef(c, a.Leg)}
	speech := telnyx.Speech{Text: a.Words, Voice: v.Speaker, Language: v.Language}
	switch a.Kind {
	case call.Dial:
		dial := telnyx.Dial{To: c.Phone, RingTimeout: v.RingTimeout, TimeLimit: c.LegTime(rulesOf(cfg))}
		if cfg.PublicURL != "" {
			dial.WebhookURL = strings.TrimSuffix(cfg.PublicURL, "/") + voice.EventsPath
		}
		return client.Dial(ctx, step, dial)
	case call.Check:
		return client.Check(ctx, leg.ControlID)
	case call.Gather:
		return client.Gather(ctx, leg.ControlID, step, speech, telnyx.Gather{Keys: a.Keys, Readings: call.Readings, Timeout: v.InputTimeout})
	case call.Speak:
		return client.Speak(ctx, leg.ControlID, step, speech)
	case call.Hangup:
		return client.Hangup(ctx, leg.ControlID, step)
	case call.Text:
		return client.Text(ctx, c.Phone, a.Words)
	default:
		panic("voice: " + string(a.Kind) + " is not a command")
	}
}
