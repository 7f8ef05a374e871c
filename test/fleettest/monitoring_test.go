//go:build linux

package fleettest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const prometheusDir = repository + "/deploy/prometheus"

type rule struct{ Alert, Expr string }

func alertRules(t *testing.T) (rules []rule) {
	var file struct{ Groups []struct{ Rules []rule } }
	if err := yaml.Unmarshal(must(os.ReadFile(prometheusDir+"/alerts.yml")), &file); err != nil {
		t.Fatal(err)
	}
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// dashboardQueries gives each panel's queries as rules, so that promtool can read them.
func dashboardQueries(t *testing.T) (queries []rule) {
	var dashboard struct{ Panels []struct{ Targets []rule } }
	if err := json.Unmarshal(must(os.ReadFile(repository+"/deploy/grafana/dashboards/fuseline.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			queries = append(queries, rule{fmt.Sprintf("Panel%dQuery%d", i+1, j+1), regexp.MustCompile(`\$__\w+`).ReplaceAllString(target.Expr, "5m")})
		}
	}
	if queries == nil {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func TestPromtoolAcceptsTheRulesAndTheDashboard(t *testing.T) {
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	queries := filepath.Join(t.TempDir(), "queries.yml")
	writeFile(t, queries, string(must(yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": dashboardQueries(t)}}}))))
	run(t, exec.Command("promtool", "check", "rules", queries))
	run(t, exec.Command("promtool", "check", "config", prometheusDir+"/prometheus.yml"))
	run(t, exec.Command("promtool", "test", "rules", prometheusDir+"/alerts_test.yml"))
}

func TestEachAlertHasARunbook(t *testing.T) {
	manual := string(must(os.ReadFile(repository + "/docs/operations.md")))
	for _, r := range alertRules(t) {
		if !strings.Contains(manual, "`"+r.Alert+"`") {
			t.Errorf("docs/operations.md does not mention %s", r.Alert)
		}
	}
}

var (
	selector = regexp.MustCompile(`(fuseline_\w+)(?:\{([^}]*)\})?`)
	matcher  = regexp.MustCompile(`(\w+)=~?"([^"]*)"`)
	grouping = regexp.MustCompile(`by \(([^)]*)\)`)
)

// A query whose metric, label or value is misspelt is valid, and never fires.
func TestQueriesUseWhatIsExported(t *testing.T) {
	world := testbed.New(t, `tenants: {acme: {webhooks: [{name: main, url: $SIM/hook, secret: whsec_dGVzdA==}]}}`)
	node := world.Serve()
	node.Verify(streams.Request{Phone: healthyNumber})
	for _, country := range []string{"*", flappingCountry} {
		body := map[string]string{"provider": "hlr", "country": country, "reason": "to make its series"}
		if resp := node.Admin(http.MethodPost, "/admin/v1/breakers/open", body); resp.Status != http.StatusOK {
			t.Fatal(resp)
		}
	}
	await(t, "every query to have its series", func() error {
		exported := string(node.Admin(http.MethodGet, "/metrics", nil).Body)
		for _, query := range append(alertRules(t), dashboardQueries(t)...) {
			for _, use := range selector.FindAllStringSubmatch(query.Expr, -1) {
				labels := []string{""}
				for _, match := range matcher.FindAllStringSubmatch(use[2], -1) {
					for value := range strings.SplitSeq(match[2], "|") {
						labels = append(labels, fmt.Sprintf("%s=%q", match[1], value))
					}
				}
				for _, match := range grouping.FindAllStringSubmatch(query.Expr, -1) {
					for label := range strings.SplitSeq(match[1], ", ") {
						labels = append(labels, label+"=")
					}
				}
				for _, label := range labels {
					if !regexp.MustCompile(`(?m)^` + use[1] + `\b.*` + regexp.QuoteMeta(label)).MatchString(exported) {
						return fmt.Errorf("%s: nothing like %s{%s} is exported", query.Alert, use[1], label)
					}
				}
			}
		}
		return nil
	})
}
