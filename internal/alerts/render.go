package alerts

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

const source = "fuseline"

// The channels' limits, in characters.
const (
	maxSlackText           = 3900
	maxPagerDutySummary    = 1024
	maxOpsgenieMessage     = 130
	maxOpsgenieDescription = 15000
)

// Message is a request to a channel.
type Message struct {
	URL    config.Secret
	Header http.Header
	Body   []byte
}

// Render puts a notice in a channel's own terms.
func Render(channel config.Alert, n Notice) (m Message, err error) {
	m = Message{URL: channel.URL, Header: http.Header{"Content-Type": {"application/json"}}}
	switch channel.Type {
	case config.AlertSlack:
		m.Body, err = slack(n)
	case config.AlertPagerDuty:
		m.Body, err = pagerDuty(channel, n)
	case config.AlertOpsgenie:
		m.Header.Set("Authorization", "GenieKey "+channel.APIKey.Reveal())
		if m.URL, err = opsgenieURL(channel.URL, n); err == nil {
			m.Body, err = opsgenie(n)
		}
	default:
		m.Body, err = wire.Marshal(struct {
			Type      string    `json:"type"`
			Timestamp time.Time `json:"timestamp"`
			Data      Notice    `json:"data"`
		}{n.Type(), n.At, n})
	}
	return m, err
}

// text is the whole notice for a person to read.
func (n Notice) text() string {
	lines := []string{"[" + strings.ToUpper(n.Status) + "] " + n.Summary, "Since: " + stamp(n.Since)}
	if !n.EndedAt.IsZero() {
		lines = append(lines, fmt.Sprintf("Ended: %s, after %s", stamp(n.EndedAt), n.EndedAt.Sub(n.Since).Round(time.Second)))
	} else if n.Meanwhile != "" {
		lines = append(lines, "Meanwhile: "+n.Meanwhile)
	}
	for _, detail := range n.Details {
		lines = append(lines, "- "+detail)
	}
	for i := range lines {
		lines[i] = oneLine(lines[i])
	}
	return strings.Join(lines, "\n")
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// oneLine removes line breaks, so that text from a provider cannot add a line of
// its own to a notice.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.IsSpace(r) {
			return ' '
		}
		return r
	}, text)
}

// cut shortens text to at most limit bytes. It then fits however the channel
// counts characters.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	end := limit - len("…")
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + "…"
}

// escaper is for the fields that a channel reads as markup.
var escaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func slack(n Notice) ([]byte, error) {
	// Unescaped, <!channel> would notify everyone and <url|text> would be a link.
	text := cut(escaper.Replace(n.text()), maxSlackText)
	if last := strings.LastIndexByte(text, '&'); last > strings.LastIndexByte(text, ';') {
		text = text[:last] + "…"
	}
	return wire.Marshal(struct {
		Text        string `json:"text"`
		Markup      bool   `json:"mrkdwn"`
		UnfurlLinks bool   `json:"unfurl_links"`
	}{Text: text})
}

func pagerDuty(channel config.Alert, n Notice) ([]byte, error) {
	type payload struct {
		Summary   string    `json:"summary"`
		Source    string    `json:"source"`
		Severity  string    `json:"severity"`
		Timestamp time.Time `json:"timestamp"`
		Component string    `json:"component,omitempty"`
		Details   Notice    `json:"custom_details"`
	}
	event := struct {
		RoutingKey string   `json:"routing_key"`
		Action     string   `json:"event_action"`
		DedupKey   string   `json:"dedup_key"`
		Payload    *payload `json:"payload,omitempty"`
	}{RoutingKey: channel.RoutingKey.Reveal(), Action: "resolve", DedupKey: n.Incident}
	if n.Status != StatusResolved {
		event.Action = "trigger"
		event.Payload = &payload{cut(oneLine(n.Summary), maxPagerDutySummary), source, n.Severity, n.Since, n.Provider, n}
	}
	return wire.Marshal(event)
}

// opsgenieURL accepts a configured URL with or without the final /v2/alerts.
func opsgenieURL(base config.Secret, n Notice) (config.Secret, error) {
	u, err := url.Parse(base.Reveal())
	if err != nil {
		return "", errors.New("the URL is malformed") // err would quote it
	}
	u.Path = strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), "/v2/alerts") + "/v2/alerts"
	if n.Status == StatusResolved {
		query := u.Query()
		query.Set("identifierType", "alias")
		u.Path, u.RawQuery = u.Path+"/"+n.Incident+"/close", query.Encode()
	}
	return config.Secret(u.String()), nil
}

var opsgeniePriority = map[string]string{records.SeverityCritical: "P1", records.SeverityError: "P2", records.SeverityWarning: "P3", records.SeverityInfo: "P5"}

func opsgenie(n Notice) ([]byte, error) {
	if n.Status == StatusResolved {
		return wire.Marshal(struct {
			Source string `json:"source"`
		}{source})
	}
	return wire.Marshal(struct {
		Message     string `json:"message"`
		Alias       string `json:"alias"`
		Description string `json:"description"`
		Priority    string `json:"priority"`
		Entity      string `json:"entity"`
		Source      string `json:"source"`
	}{
		cut(oneLine(n.Summary), maxOpsgenieMessage), n.Incident, cut(escaper.Replace(n.text()), maxOpsgenieDescription),
		opsgeniePriority[n.Severity], n.Key, source,
	})
}
