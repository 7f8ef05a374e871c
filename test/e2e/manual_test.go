package e2e_test

import (
	"cmp"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// manualShell runs a page's commands for real, except those that would start
// a second server, whose flags are only checked, and those of other tools.
const manualShell = `set -eo pipefail
fuseline() {
  case "$1" in
    serve|demo|sim) command fuseline "$@" --help >/dev/null ;;
    *) command fuseline "$@" ;;
  esac
}
archivist() { command archivist "$@" --help >/dev/null; }
curl() { command curl --silent --show-error --fail "$@"; }
nats() {
  case "$*" in
    *" request "*) [ -z "$NATS_CLI" ] || "$NATS_CLI" "$@" </dev/null | grep '"decision"' ;;
  esac
}
docker() { case "$*" in *" cp "*) cp stricter.yaml fuseline.yaml ;; esac; }
go() { :; }; sudo() { :; }; sleep() { :; }; cd() { :; }; EDITOR=true
set -x
`

var (
	shellBlock  = regexp.MustCompile("(?s)```sh\n(.*?)```")
	ownSecrets  = regexp.MustCompile(`(?m)^export FUSELINE_.*$`)
	markdownRef = regexp.MustCompile(`\]\(([^)#: ]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func manualPages(t *testing.T) map[string]string {
	t.Helper()
	pages := map[string]string{}
	for _, pattern := range []string{"../../README.md", "../../SECURITY.md", "../../docs/*.md"} {
		paths, _ := filepath.Glob(pattern)
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			pages[path] = string(text)
		}
	}
	if len(pages) < 10 {
		t.Fatalf("only %d pages were found", len(pages))
	}
	return pages
}

func TestTheManualsCommandsRun(t *testing.T) {
	t.Parallel()
	natsCLI, _ := exec.LookPath(cmp.Or(os.Getenv("FUSELINE_NATS_CLI"), "nats"))
	for path, text := range manualPages(t) {
		var script string
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			script += ownSecrets.ReplaceAllString(block[1], "")
		}
		if script == "" || path == guidePath { // the guide starts its own servers, in guide_test.go
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			w := testbed.New(t)
			w.Configure(telnyx.VoiceYAML(w.SimURL), "features: {review: {veto: {call_forwarding: hold}}}",
				"tenants: {acme: {keys: [{secret: "+testbed.Key+", classes: [p1, p0, p2, p3], history: true}]}}")
			n, dir := w.Serve(), t.TempDir()
			if strings.Contains(script, "archivist --") {
				testbed.Binary(t, "archivist") // builds it beside fuseline
			}
			if strings.Contains(script, "holds settle") || strings.Contains(script, "--id order-17 --out") {
				n.Verify(streams.Request{ID: "order-17", Phone: ukPrefix + sim.EndForwarding, Feature: "review"})
			}
			config, err := os.ReadFile(w.ConfigPath)
			for name, content := range map[string][]byte{"stricter.yaml": config, "customers.csv": []byte("name,phone\nAnn," + cleanNumber + "\n")} {
				err = cmp.Or(err, os.WriteFile(filepath.Join(dir, name), content, 0o600))
			}
			if err != nil {
				t.Fatal(err)
			}
			host := func(url string) string { return url[strings.Index(url, "//")+2:] }
			script = strings.NewReplacer(
				"127.0.0.1:8080", host(n.URL), "localhost:8080", host(n.URL), "127.0.0.1:8081", host(n.AdminURL), "127.0.0.1:4222", host(n.NATSURL),
				"127.0.0.1:8090", host(w.SimURL), "localhost:8090", host(w.SimURL), "fuseline-demo-key-0000", testbed.Key, "--user demo", "--user acme",
			).Replace(script)

			ctx, cancel := context.WithTimeout(t.Context(), 2*bustest.Patience)
			defer cancel()
			shell := exec.CommandContext(ctx, "bash", "-c", manualShell+script)
			shell.Dir, shell.Env = dir, []string{
				"PATH=" + filepath.Dir(testbed.Binary(t, "fuseline")) + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + dir,
				"FUSELINE_URL=" + n.URL, "FUSELINE_KEY=" + testbed.Key, "KEY=" + testbed.Key, "NATS_CLI=" + natsCLI, "NATS_URL=" + n.NATSURL,
				"FUSELINE_ADMIN_URL=" + n.AdminURL, "FUSELINE_ADMIN_TOKEN=" + testbed.OperatorToken,
			}
			if out, err := shell.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out[max(0, len(out)-2000):])
			}
		})
	}
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for path, text := range manualPages(t) {
		for _, link := range markdownRef.FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path)))
			if _, err := os.Stat(target); err != nil || link[2] != "" && !hasHeading(target, link[2]) {
				t.Errorf("%s has the broken link %s", filepath.Base(path), link[0])
			}
		}
	}
}

// hasHeading reports whether GitHub gives one of the page's headings this anchor.
func hasHeading(path, anchor string) bool {
	text, _ := os.ReadFile(path)
	return slices.ContainsFunc(heading.FindAllStringSubmatch(string(text), -1), func(h []string) bool {
		return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
	})
}
