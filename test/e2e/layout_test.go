package e2e_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

func TestPackagesKeepToTheirImports(t *testing.T) {
	t.Parallel()
	const impure = `^(github\.com|net/http|os/exec|crypto/rand)`
	for pkg, forbidden := range map[string]string{
		"lanes": impure, "health": impure, "fusion": impure,
		"internal/verification": `nats-io|` + module + `internal`,
		"streams":               `^` + module,
		"client":                `nats-server|` + module + `internal`,
		"audit":                 `nats-io`,
		"internal/ingest":       module + `internal/(fuser|auditor|sim)`,
		"internal/fuser":        module + `internal/(ingest|auditor|sim)`,
		"internal/auditor":      module + `internal/(ingest|fuser|sim)`,
	} {
		for _, dependency := range goList(t, "-f", `{{join .Deps " "}}`, module+pkg) {
			if regexp.MustCompile(forbidden).MatchString(dependency) {
				t.Errorf("%s depends on %s", pkg, dependency)
			}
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
