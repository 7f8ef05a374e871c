package e2e_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/test/testbed"
)

const guidePath = "../../docs/guide.md"

var (
	// A Python block is saved under the last file name that the text before it gives.
	guideBlock = regexp.MustCompile("(?s)(?:`(\\w+\\.py)`:\n\n)?```(\\w+)\n(.*?)```")
	guidePort  = regexp.MustCompile(`\b(8080|8081|8090|4222|9000)\b`)
)

// guide is docs/guide.md with free ports in place of its own, and its Python files saved in dir.
type guide struct {
	dir   string
	ports map[string]string
	steps []guideStep
}

// guideStep is a shell block, and the output that the guide shows after it.
type guideStep struct{ commands, shown string }

func openGuide(t *testing.T) guide {
	t.Helper()
	if _, err := exec.LookPath("python3"); err != nil && os.Getenv("CI") == "" {
		t.Skip("python3 is not installed")
	}
	page, err := os.ReadFile(guidePath)
	if err != nil {
		t.Fatal(err)
	}
	g := guide{dir: t.TempDir(), ports: map[string]string{}}
	text := guidePort.ReplaceAllStringFunc(string(page), func(port string) string {
		if g.ports[port] == "" {
			_, g.ports[port], _ = strings.Cut(testbed.FreeAddress(), ":")
		}
		return g.ports[port]
	})
	for _, block := range guideBlock.FindAllStringSubmatch(text, -1) {
		switch file, language, content := block[1], block[2], block[3]; {
		case language == "sh":
			g.steps = append(g.steps, guideStep{commands: content})
		case language == "text" && len(g.steps) > 0:
			g.steps[len(g.steps)-1].shown += content
		case language == "python" && file != "":
			g.save(t, file, content)
		default:
			t.Fatalf("this block of the guide would go untested:\n%s", block[0])
		}
	}
	if len(g.steps) == 0 {
		t.Fatal("the guide has no commands")
	}
	return g
}

func (g guide) save(t *testing.T, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(g.dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// read returns nothing for a file that no step got as far as writing.
func (g guide) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(g.dir, name))
	return string(content)
}

// start runs a script in the guide's folder. Whatever it leaves running ends with the test.
func (g guide) start(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	path := filepath.Dir(testbed.Binary(t, "fuseline")) + string(os.PathListSeparator) + os.Getenv("PATH")
	ctx, cancel := context.WithTimeout(t.Context(), 3*bustest.Patience)
	shell := exec.CommandContext(ctx, "bash", "-e", "-c", script)
	shell.Dir, shell.Env = g.dir, []string{"PATH=" + path, "HOME=" + os.Getenv("HOME")}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-shell.Process.Pid, syscall.SIGKILL)
		_ = shell.Wait()
		cancel()
	})
	return shell
}

// matches reports whether output is what the guide shows. An ellipsis stands
// for any text within a line, or for any lines if it has a line to itself.
func (s guideStep) matches(output string) bool {
	pattern := regexp.MustCompile(`(?m)^…\n`).ReplaceAllLiteralString(regexp.QuoteMeta(s.shown), `(?:.*\n)*`)
	return regexp.MustCompile(`^` + strings.ReplaceAll(pattern, "…", `.*`) + `$`).MatchString(output)
}

func TestTheGuideWorksAsWritten(t *testing.T) {
	t.Parallel()
	g := openGuide(t)
	var script strings.Builder
	for i, step := range g.steps {
		fmt.Fprintf(&script, "exec > step%d.out 2>&1\n%s", i, step.commands)
	}
	// The guide's last step must have stopped all that it started.
	err := g.start(t, script.String()+"wait\n").Wait()
	for i, step := range g.steps {
		if output := g.read(fmt.Sprintf("step%d.out", i)); !step.matches(output) {
			err = errors.Join(err, fmt.Errorf("these commands:\n%sprinted:\n%s\nand the guide shows:\n%s", step.commands, output, step.shown))
			break
		}
	}
	if err != nil {
		t.Fatalf("%v\nserve.log:\n%s\nreceiver.log:\n%s", err, g.read("serve.log"), g.read("receiver.log"))
	}
}

// Readers copy the receiver, so it is also tried on what the guide's own steps never send.
func TestTheGuidesReceiverTakesOnlyFreshSignedRequests(t *testing.T) {
	t.Parallel()
	const secret, otherSecret = "whsec_dGhlIHNlY3JldCBvZiB0aGUgZ3VpZGUncyB0ZXN0", "whsec_YW5vdGhlciBzZWNyZXQsIG5vdCB0aGUgZ3VpZGUncw=="
	body := []byte(`{"type":"webhook.test"}`)
	g := openGuide(t)
	g.save(t, "webhook.secret", secret+"\n")
	g.start(t, "exec python3 receiver.py")

	post := func(at time.Time, sent []byte, secrets ...string) int {
		var signatures []string
		for _, s := range secrets {
			signer, err := standardwebhooks.NewWebhook(s)
			if err != nil {
				t.Fatal(err)
			}
			signature, err := signer.Sign("msg_1", at, body)
			if err != nil {
				t.Fatal(err)
			}
			signatures = append(signatures, signature)
		}
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://127.0.0.1:"+g.ports["9000"], bytes.NewReader(sent))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("webhook-id", "msg_1")
		request.Header.Set("webhook-timestamp", strconv.FormatInt(at.Unix(), 10))
		request.Header.Set("webhook-signature", strings.Join(signatures, " "))
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0
		}
		response.Body.Close()
		return response.StatusCode
	}
	bustest.Eventually(t, "the receiver to listen", func() bool { return post(time.Now(), body, secret) != 0 })

	now := time.Now()
	for _, c := range []struct {
		name      string
		got, want int
	}{
		{"a signed request", post(now, body, secret), http.StatusNoContent},
		{"one signed with two secrets", post(now, body, otherSecret, secret), http.StatusNoContent},
		{"one from 4 minutes ago", post(now.Add(-4*time.Minute), body, secret), http.StatusNoContent},
		{"one from 6 minutes ago", post(now.Add(-6*time.Minute), body, secret), http.StatusUnauthorized},
		{"one from 6 minutes ahead", post(now.Add(6*time.Minute), body, secret), http.StatusUnauthorized},
		{"a changed body", post(now, []byte(`{"type":"other"}`), secret), http.StatusUnauthorized},
		{"another secret", post(now, body, otherSecret), http.StatusUnauthorized},
		{"no signature", post(now, body), http.StatusUnauthorized},
	} {
		if c.got != c.want {
			t.Errorf("%s got %d, want %d", c.name, c.got, c.want)
		}
	}
}
