package e2e_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/demo"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	anyPort = "127.0.0.1:0"
	// The demo's secrets on loopback, which the manual gives.
	demoKey   = "fuseline-demo-key-0000"
	demoToken = "fuseline-demo-token-0000"
)

// terminal is what a demo has printed.
type terminal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (o *terminal) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *terminal) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

func (o *terminal) shows(text string) bool { return strings.Contains(o.String(), text) }

// await gives the pattern's last group, once it has been printed.
func (o *terminal) await(t *testing.T, pattern string) string {
	t.Helper()
	var groups []string
	re := regexp.MustCompile(pattern)
	bustest.Eventually(t, pattern, func() bool {
		groups = re.FindStringSubmatch(o.String())
		return groups != nil
	})
	return groups[len(groups)-1]
}

func demoOptions(dataDir string) demo.Options {
	return demo.Options{
		DataDir: dataDir, Listen: anyPort, AdminListen: anyPort, NATSListen: anyPort,
		Beat: 100 * time.Millisecond, Out: &terminal{}, Log: slog.New(slog.DiscardHandler),
	}
}

func startDemo(t *testing.T, o demo.Options) (out *terminal, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- demo.Run(ctx, o) }()
	out, stop = o.Out.(*terminal), sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(func() {
		if stop(); t.Failed() {
			t.Log("the demo printed:\n" + out.String())
		}
	})
	return out, stop
}

// paste runs a command in a shell, and holds its verdict to what the demo promises.
func paste(t *testing.T, command string) {
	t.Helper()
	shell := exec.CommandContext(t.Context(), "sh", "-c", command)
	shell.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()} // no proxy, and no saved NATS context
	output, err := shell.CombinedOutput()
	var v streams.Verdict
	if err == nil {
		err = json.Unmarshal(regexp.MustCompile(`(?m)^\{.*`).Find(output), &v)
	}
	if err != nil || v.Phone != "+447400123456" || v.Tenant != "demo" || v.Decision == "" {
		t.Fatalf("%s\ngave %s (%v)", command, output, err)
	}
}

func TestDemoTellsItsStory(t *testing.T) {
	t.Parallel()
	out, _ := startDemo(t, demoOptions(""))
	curl := out.await(t, `(?m)^  (curl .*`+demoKey+`.*)`)
	for deadline := time.Now().Add(3 * bustest.Patience); !out.shows("Still running") && time.Now().Before(deadline); {
		paste(t, curl)
		time.Sleep(100 * time.Millisecond) // only to spread the requests over every scene
	}
	for _, want := range []string{
		`\+44 7400 123456.*: allow \(twilio 0.40, vonage 0.35, hlr 0.25\)`,
		`deny \(twilio 0.40 saw a swap`,
		`vonage in DE is (half_)?open`,
		`German sign-in: allow \(twilio 0.62, vonage \w+, hlr 0.38\)`,
		`German sign-in: step_up`,
		`German payout: hold`,
		`twilio in DE is closed`,
		`hold: allow, in revision 2, by recheck`,
		`allowed with vonage unheard`,
		`takes the allow back: deny, in revision 2, by late_answer \(.*vonage [\d.]+ saw a swap`,
		`finds \+4915123999003: allow, then deny`,
		`Why: vonage reported sim_swap`,
		`leaves a note: "No new SIM was ordered`,
		`and [1-9]\d* were shed`,
		`on primary: route_failed(?s:.*)on backup: answered`,
		`export verifies.*[1-9]\d* of them breaker transitions`,
		`changed to allow fails: record \d+`,
		`8 of 8 scenes`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("the story lacks %s", want)
		}
	}
}

func TestDemoPrintsANATSCommandThatWorks(t *testing.T) {
	t.Parallel()
	named := os.Getenv("FUSELINE_NATS_CLI")
	cli, err := exec.LookPath(cmp.Or(named, "nats"))
	if err != nil && named == "" {
		t.Skip("the nats CLI is not on PATH; FUSELINE_NATS_CLI can name it")
	} else if err != nil {
		t.Fatal(err)
	}
	out, _ := startDemo(t, demoOptions(""))
	paste(t, "'"+cli+"'"+out.await(t, `(?m)^  nats( .*)`))
}

func TestDemoSaysWhenASceneGoesWrong(t *testing.T) {
	t.Parallel()
	o := demoOptions(t.TempDir())
	out, stop := startDemo(t, o)
	adminURL := out.await(t, `FUSELINE_ADMIN_URL=(\S+)`)
	for route, body := range map[string]string{
		"breakers/open": `{"provider": "twilio", "country": "GB", "reason": "so that nobody sees the swap"}`,
		"demo/faults":   `{"name": "no-such-fault", "on": true}`,
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, adminURL+"/admin/v1/"+route, strings.NewReader(body))
		req.Header.Set("Authorization", "Bearer "+demoToken)
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); (resp.StatusCode == http.StatusBadRequest) != (route == "demo/faults") {
			t.Fatalf("%s answered %s", route, resp.Status)
		}
	}
	stop()

	// The data folder keeps the breaker open.
	out, _ = startDemo(t, demoOptions(o.DataDir))
	out.await(t, `999002: allow .*\n.*did not go as it should: the decision should have been deny(?s:.*)3/8`)
}

func TestDemoLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		dir := t.TempDir()
		demo := exec.CommandContext(t.Context(), testbed.Binary(t, "fuseline"), "demo", "--listen", anyPort, "--admin-listen", anyPort, "--nats-listen", anyPort)
		var complaints strings.Builder
		demo.Dir, demo.Env, demo.Stderr = dir, []string{"TMPDIR=" + dir}, &complaints
		printed, err := demo.StdoutPipe()
		if err == nil {
			err = demo.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		for lines := bufio.NewScanner(printed); lines.Scan(); {
			if strings.Contains(lines.Text(), "Normal traffic") {
				break
			}
		}
		during, _ := os.ReadDir(dir)
		if err := demo.Process.Signal(signal); err != nil {
			t.Error(err)
		}
		rest, _ := io.ReadAll(printed)
		if err := demo.Wait(); err != nil || complaints.Len() > 0 || strings.Contains(string(rest), "did not go") {
			t.Errorf("%s: %v\n%s%s", signal, err, rest, &complaints)
		}
		if after, _ := os.ReadDir(dir); len(during) != 1 || len(after) != 0 {
			t.Errorf("%s: the folder held %v while it ran, and %v after", signal, during, after)
		}
	}
}

func TestDemoSecretsAreFixedOnlyOnLoopback(t *testing.T) {
	t.Parallel()
	for _, open := range []func(*demo.Options) *string{
		func(o *demo.Options) *string { return &o.Listen },
		func(o *demo.Options) *string { return &o.AdminListen },
		func(o *demo.Options) *string { return &o.NATSListen },
	} {
		o := demoOptions("")
		*open(&o) = ":0"
		out, stop := startDemo(t, o)
		out.await(t, "Normal traffic")
		stop()
		if !out.shows("FUSELINE_ADMIN_TOKEN=") || !out.shows("Bearer ") || out.shows(demoKey) || out.shows(demoToken) {
			t.Errorf("%+v: the secrets are fixed, or not shown", o)
		}
		if out.shows("[::]") || out.shows("0.0.0.0") || !out.shows("@127.0.0.1:") {
			t.Errorf("%+v: a listener on every address should be reached on loopback", o)
		}
	}
}

func TestDemoRefusals(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	busy := demoOptions("")
	busy.NATSListen = taken.Addr().String()

	refusals := map[string]demo.Options{busy.NATSListen + " is taken.*--nats-listen": busy}
	for _, store := range []string{"nats", "audit", "history"} {
		used := demoOptions(t.TempDir())
		if err := os.Mkdir(filepath.Join(used.DataDir, store), 0o700); err != nil {
			t.Fatal(err)
		}
		refusals[regexp.QuoteMeta(used.DataDir)+" holds data that the demo did not make"] = used
	}
	stopped, stop := context.WithCancel(t.Context())
	stop() // a demo that is not refused ends at once
	for want, o := range refusals {
		if err := demo.Run(stopped, o); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
