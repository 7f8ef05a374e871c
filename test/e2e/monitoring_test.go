package e2e_test

import (
	"cmp"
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

const prometheusDir = "../../deploy/prometheus"

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

type alertRule struct{ Alert, Expr string }

func alertRules(t *testing.T) (rules []alertRule) {
	var file struct{ Groups []struct{ Rules []alertRule } }
	if err := yaml.Unmarshal(readFile(t, prometheusDir+"/alerts.yml"), &file); err != nil {
		t.Fatal(err)
	}
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// dashboardQueries gives each panel's queries as rules, so that promtool can read them.
func dashboardQueries(t *testing.T) (queries []alertRule) {
	var dashboard struct {
		Panels []struct{ Targets []alertRule }
	}
	if err := json.Unmarshal(readFile(t, "../../deploy/grafana/dashboards/fuseline.json"), &dashboard); err != nil {
		t.Fatal(err)
	}
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			queries = append(queries, alertRule{fmt.Sprintf("Panel%dQuery%d", i+1, j+1), regexp.MustCompile(`\$__\w+`).ReplaceAllString(target.Expr, "5m")})
		}
	}
	if queries == nil {
		t.Fatal("the dashboard has no queries")
	}
	return queries
}

func TestPromtoolAcceptsTheRulesAndTheDashboard(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed")
	}
	queries := filepath.Join(t.TempDir(), "queries.yml")
	text, err := yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": dashboardQueries(t)}}})
	if err = cmp.Or(err, os.WriteFile(queries, text, 0o600)); err != nil {
		t.Fatal(err)
	}
	for _, args := range [][]string{
		{"check", "rules", queries}, {"check", "config", prometheusDir + "/prometheus.yml"}, {"test", "rules", prometheusDir + "/alerts_test.yml"},
	} {
		if out, err := exec.Command("promtool", args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}

func TestEachAlertHasARunbook(t *testing.T) {
	t.Parallel()
	manual := string(readFile(t, "../../docs/operations.md"))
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
	t.Parallel()
	world := testbed.New(t, `
providers: {hlr: {price: 0.01, daily_budget: 10}}
tenants: {acme: {webhooks: [{name: main, url: $SIM/hook, secret: whsec_dGVzdA==}]}}`)
	node := world.Serve()
	node.Verify(streams.Request{Phone: cleanNumber})
	for _, country := range []string{"*", "DE"} {
		body := map[string]string{"provider": "hlr", "country": country, "reason": "to make its series"}
		if resp := node.Admin(http.MethodPost, "/admin/v1/breakers/open", body); resp.Status != http.StatusOK {
			t.Fatal(resp)
		}
	}
	var missing error
	defer func() {
		if missing != nil {
			t.Log(missing)
		}
	}()
	check := func() error {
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
	}
	node.Eventually("every query to have its series", func() bool {
		missing = check()
		return missing == nil
	})
}
