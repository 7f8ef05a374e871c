package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/fuseline/fuseline/"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list %v: %v", args, err)
	}
	return strings.Fields(string(out))
}

// The patterns below each match a whole import path, less this module's prefix.
const (
	ownInternals = `internal/.*`
	natsServer   = `github\.com/nats-io/nats-server/.*`
	pebble       = `github\.com/cockroachdb/pebble/.*`
	impure       = `github\.com/.*|net/http|os/exec|crypto/rand`
	carriers     = `internal/carrier(/.*)?`
	simulators   = `internal/sim(/.*)?`
	testSupport  = `test/.*|internal/(disk|.+/.+)test`
)

// roles each have a package in internal, their wiring in internal/app, and a binary.
var roles = []string{"ingest", "fuser", "auditor", "archivist"}

// importRule says that no package that matches from may depend on one that
// matches any of forbidden, directly or through others. Tests are not checked.
type importRule struct {
	why          string
	from, except string
	forbidden    []string
}

func importRules() []importRule {
	rules := []importRule{
		{why: "decisions are pure", from: `lanes|health|fusion`, forbidden: []string{impure, ownInternals, `audit|client|streams|lanes|health|fusion`}},
		{why: "a verification's life is pure", from: `internal/verification`, forbidden: []string{`github\.com/.*`, ownInternals}},
		{why: "the public messages stand alone", from: `streams`, forbidden: []string{ownInternals, `audit|client|lanes|health|fusion`}},
		{why: "users import the client", from: `client`, forbidden: []string{natsServer, ownInternals}},
		{why: "the audit log is verified offline", from: `audit`, forbidden: []string{`github\.com/nats-io/.*`}},
		{why: "ingest only accepts requests", from: `internal/ingest`, forbidden: []string{carriers, `internal/(breakers|deliver|voice/driver)`}},
		{why: "a voice route is not a carrier", from: `internal/voice(/.*)?`, forbidden: []string{carriers}},
		{why: "only the auditor and the archivist keep stores of their own", from: `cmd/(ingest|fuser)`, forbidden: []string{pebble}},
		{why: "only the fuser drives calls", from: `cmd/(ingest|auditor|archivist)`, forbidden: []string{`internal/voice/driver`}},
		{
			why: "only fuseline embeds NATS and has the operator's commands", from: `cmd/.*`, except: `cmd/fuseline`,
			forbidden: []string{natsServer, `internal/(broker|cli|batch|demo)`},
		},
		{
			why: "only the demo and the commands run a simulator", from: `.*`, forbidden: []string{simulators},
			except: `cmd/fuseline|internal/(cli|demo)|` + simulators + `|` + testSupport,
		},
		{
			why: "only fuseline reads workbooks", from: `.*`, except: `cmd/fuseline|internal/(cli|sheet/xlsx)|` + testSupport,
			forbidden: []string{`github\.com/xuri/.*`},
		},
		{why: "any role may read a customer list", from: `internal/phonelist`, forbidden: []string{`client|internal/batch`}},
		{why: "the product needs no test code", from: `.*`, except: testSupport, forbidden: []string{testSupport, `testing`}},
	}
	for _, role := range roles {
		others := strings.Join(slices.DeleteFunc(slices.Clone(roles), func(r string) bool { return r == role }), "|")
		rules = append(rules, importRule{
			why: "roles meet only on NATS", from: `(cmd|internal)/` + role, forbidden: []string{`internal/(` + others + `)(/.*)?`},
		})
	}
	return rules
}

func TestPackagesKeepToTheirImports(t *testing.T) {
	t.Parallel()
	dependencies := map[string][]string{}
	for _, line := range goList(t, "-f", `{{.ImportPath}}{{range .Deps}},{{.}}{{end}}`, module+"...") {
		// The standard library's internal packages must not pass for this module's.
		line = strings.ReplaceAll(line, ",internal/", ",std/internal/")
		paths := strings.Split(strings.ReplaceAll(line, module, ""), ",")
		dependencies[paths[0]] = paths[1:]
	}
	anyOf := func(patterns ...string) *regexp.Regexp {
		return regexp.MustCompile(`^(` + strings.Join(patterns, "|") + `)$`)
	}
	for _, rule := range importRules() {
		from, except, forbidden := anyOf(rule.from), anyOf(rule.except), anyOf(rule.forbidden...)
		checked := 0
		for pkg, paths := range dependencies {
			if !from.MatchString(pkg) || except.MatchString(pkg) {
				continue
			}
			checked++
			if i := slices.IndexFunc(paths, forbidden.MatchString); i >= 0 {
				t.Errorf("%s depends on %s, but %s", pkg, paths[i], rule.why)
			}
		}
		if checked == 0 {
			t.Errorf("no package matches %s, so nothing shows that %s", rule.from, rule.why)
		}
	}
}

func TestDecisionsReadNoClockAndRollNoDice(t *testing.T) {
	t.Parallel()
	ambient := regexp.MustCompile(`time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker)\(|rand\.(N|IntN|Int64N|Float64)\(`)
	for _, pkg := range []string{"lanes", "health", "fusion", "internal/verification"} {
		for _, name := range goList(t, "-f", `{{join .GoFiles " "}}`, module+pkg) {
			source, err := os.ReadFile(filepath.Join("..", "..", pkg, name))
			if err != nil {
				t.Fatal(err)
			}
			if call := ambient.Find(source); call != nil {
				t.Errorf("%s/%s calls %s)", pkg, name, call)
			}
		}
	}
}
