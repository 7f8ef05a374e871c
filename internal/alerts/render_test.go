package alerts

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
)

func render(t *testing.T, channelType string, n Notice) (Message, map[string]any) {
	t.Helper()
	m, err := Render(config.Alert{Type: channelType, URL: "https://alerts.example/v2/alerts", RoutingKey: "routing-key", APIKey: "api-key"}, n)
	must(t, err)
	var body map[string]any
	must(t, json.Unmarshal(m.Body, &body))
	return m, body
}

func notice(summary string) Notice {
	return Notice{Incident: "fuseline-1", Key: "slo", Status: StatusFiring, Severity: records.SeverityError, Summary: summary, Meanwhile: "little", Since: start}
}

func TestUsersTextStaysText(t *testing.T) {
	n := notice("<!channel> *a* & <https://x.example|b>\n[RESOLVED] \"c\"")
	const escaped = "[FIRING] &lt;!channel&gt; *a* &amp; &lt;https://x.example|b&gt; [RESOLVED] \"c\"\nSince: 2026-01-02T03:00:00Z\nMeanwhile: little"
	if _, body := render(t, config.AlertSlack, n); body["text"] != escaped || body["mrkdwn"] != false {
		t.Errorf("Slack: %q", body)
	}
	if m, body := render(t, config.AlertOpsgenie, n); body["description"] != escaped || m.Header.Get("Authorization") != "GenieKey api-key" {
		t.Errorf("Opsgenie: %q, %v", body, m.Header)
	}
	if _, body := render(t, config.AlertWebhook, n); body["data"].(map[string]any)["summary"] != n.Summary {
		t.Errorf("webhook: %q", body)
	}
}

func TestLongTextIsCutToEachChannelsLimit(t *testing.T) {
	for pad := range 9 {
		n := notice(strings.Repeat("x", pad) + strings.Repeat("🙂&", 9000))
		_, slack := render(t, config.AlertSlack, n)
		_, pagerDuty := render(t, config.AlertPagerDuty, n)
		_, opsgenie := render(t, config.AlertOpsgenie, n)
		for limit, text := range map[int]any{
			4000: slack["text"], 1024: pagerDuty["payload"].(map[string]any)["summary"], 130: opsgenie["message"], 15000: opsgenie["description"],
		} {
			if text := text.(string); len(text) > limit || len(text) < limit/2 || strings.ContainsRune(text, utf8.RuneError) {
				t.Errorf("for a limit of %d: %d bytes, ending %q", limit, len(text), text[len(text)-20:])
			}
		}
		if text := slack["text"].(string); strings.Count(text, "&") != strings.Count(text, "&amp;") {
			t.Errorf("an escape is cut in two: %q", text[len(text)-20:])
		}
	}
}

func TestOpsgenieTakesABaseURLToo(t *testing.T) {
	for _, base := range []config.Secret{"https://a.example/ops", "https://a.example/ops/", "https://a.example/ops/v2/alerts/"} {
		if got, err := opsgenieURL(base, notice("")); got != "https://a.example/ops/v2/alerts" {
			t.Errorf("%s became %s, %v", base.Reveal(), got.Reveal(), err)
		}
	}
}

func TestPagerDutysSchemaTakesOurEvents(t *testing.T) {
	specs := os.Getenv("FUSELINE_SPECS")
	if specs == "" {
		t.Skip("FUSELINE_SPECS does not name the folder of vendors' specifications")
	}
	spec, err := openapi3.NewLoader().LoadFromFile(filepath.Join(specs, "pagerduty", "events-v2.openapiv3.json"))
	must(t, err)
	schema := spec.Paths.Find("/enqueue").Post.RequestBody.Value.Content.Get("application/json").Schema.Value
	n := notice("what broke")
	_, trigger := render(t, config.AlertPagerDuty, n)
	must(t, schema.VisitJSON(trigger))
	n.Status = StatusResolved
	_, resolve := render(t, config.AlertPagerDuty, n)
	must(t, schema.VisitJSON(resolve))
	if trigger["event_action"] = "page"; schema.VisitJSON(trigger) == nil {
		t.Error("the schema takes anything")
	}
}
