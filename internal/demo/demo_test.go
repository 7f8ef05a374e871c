package demo

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/streams"
)

const anyPort = "127.0.0.1:0"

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

func options(dataDir string) Options {
	return Options{
		DataDir: dataDir, Listen: anyPort, AdminListen: anyPort, NATSListen: anyPort,
		Beat: 100 * time.Millisecond, Out: &terminal{}, Log: slog.New(slog.DiscardHandler),
	}
}

func start(t *testing.T, o Options) (out *terminal, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- Run(ctx, o) }()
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

func TestStory(t *testing.T) {
	t.Parallel()
	out, _ := start(t, options(""))
	curl := out.await(t, `(?m)^  (curl .*`+fixedKey+`.*)`)
	for deadline := time.Now().Add(4 * waitLimit); !out.shows("Still running") && time.Now().Before(deadline); {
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
		`and [1-9]\d* were shed`,
		`on primary: route_failed(?s:.*)on backup: answered`,
		`export verifies.*[1-9]\d* of them breaker transitions`,
		`changed to allow fails: record \d+`,
		`6 of 6 scenes`,
	} {
		if !regexp.MustCompile(want).MatchString(out.String()) {
			t.Errorf("the story lacks %s", want)
		}
	}
}

func TestPrintedNATSCommand(t *testing.T) {
	t.Parallel()
	named := os.Getenv("FUSELINE_NATS_CLI")
	cli, err := exec.LookPath(cmp.Or(named, "nats"))
	if err != nil && named == "" {
		t.Skip("the nats CLI is not on PATH; FUSELINE_NATS_CLI can name it")
	} else if err != nil {
		t.Fatal(err)
	}
	out, _ := start(t, options(""))
	paste(t, "'"+cli+"'"+out.await(t, `(?m)^  nats( .*)`))
}

func TestSceneThatGoesWrongSaysSo(t *testing.T) {
	t.Parallel()
	o := options(t.TempDir())
	out, stop := start(t, o)
	c := &clients{operator: http.DefaultClient, adminURL: out.await(t, `FUSELINE_ADMIN_URL=(\S+)`), token: fixedToken}
	for route, body := range map[string]string{
		"breakers/open": `{"provider": "twilio", "country": "GB", "reason": "so that nobody sees the swap"}`,
		"demo/faults":   `{"name": "no-such-fault", "on": true}`,
	} {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, c.adminURL+"/admin/v1/"+route, strings.NewReader(body))
		req.Header.Set("Authorization", "Bearer "+c.token)
		resp, err := c.operator.Do(req)
		if err != nil {
			t.Fatal(err)
		}
		if resp.Body.Close(); (resp.StatusCode == http.StatusBadRequest) != (route == "demo/faults") {
			t.Fatalf("%s answered %s", route, resp.Status)
		}
	}
	stop()

	// The data folder keeps the breaker open.
	out, _ = start(t, options(o.DataDir))
	out.await(t, `999002: allow .*\n.*did not go as it should: the decision should have been deny(?s:.*)3/6`)
}

func TestSecretsAreFixedOnlyOnLoopback(t *testing.T) {
	for _, open := range []func(*Options) *string{
		func(o *Options) *string { return &o.Listen },
		func(o *Options) *string { return &o.AdminListen },
		func(o *Options) *string { return &o.NATSListen },
	} {
		o := options("")
		*open(&o) = ":0"
		loopback, err := checkListeners(o)
		if s := newSecrets(loopback); err != nil || s.key == fixedKey || s.token == fixedToken {
			t.Errorf("%+v: got %+v, %v", o, s, err)
		}
	}
	if got := reachable("nats://[::]:4222"); got != "nats://127.0.0.1:4222" {
		t.Errorf("a listener on every address is reached at %s", got)
	}
}

func TestRefusals(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	busy := options("")
	busy.NATSListen = taken.Addr().String()

	used := options(t.TempDir())
	if err := os.Mkdir(filepath.Join(used.DataDir, "audit"), 0o700); err != nil {
		t.Fatal(err)
	}
	for want, o := range map[string]Options{busy.NATSListen + " is taken.*--nats-listen": busy, "data that the demo did not make": used} {
		if err := Run(t.Context(), o); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
