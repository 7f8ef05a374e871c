//go:build linux && fleet

package fleettest

import (
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait. It is far above the aims for recovery, which are
// measured and printed, so that a busy machine fails nothing.
const patience = 60 * time.Second

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// await returns once check does not fail, and says how long that took.
func await(t testing.TB, what string, check func() error) time.Duration {
	t.Helper()
	return awaitFor(t, patience, what, check)
}

func awaitFor(t testing.TB, patience time.Duration, what string, check func() error) time.Duration {
	t.Helper()
	start := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(start) > patience {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
		// Some checks are dear, so a long wait asks less often.
		time.Sleep(min(max(50*time.Millisecond, time.Since(start)/50), time.Second))
	}
	return time.Since(start)
}

// run runs a command to its end, and returns its standard output.
func run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd.Args, err, out, &stderr)
	}
	return string(out)
}

func writeFile(t testing.TB, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

type statusError struct {
	status int
	body   string
}

func (e *statusError) Error() string { return http.StatusText(e.status) + ": " + e.body }

// statusOf is the HTTP status behind an error of get, and 0 if there was no answer.
func statusOf(err error) int {
	if err == nil {
		return http.StatusOK
	}
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.status
	}
	return 0
}

var impatient = &http.Client{Timeout: 3 * time.Second}

// get fails with a *statusError on any status but 200.
func get(url, token string) (string, error) { return send(http.MethodGet, url, token, "") }

func send(method, url, token, content string) (string, error) {
	req := must(http.NewRequest(method, url, strings.NewReader(content)))
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := impatient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		return "", &statusError{resp.StatusCode, strings.TrimSpace(string(body))}
	}
	return string(body), err
}

// process is a program that can be started again and again, with the same
// addresses, folder and log file.
type process struct {
	t         testing.TB
	name      string
	host      string
	args, env []string
	logFile   string
	// readyURL answers 200 when the process can work.
	readyURL string
	// disk is the folder that holds its data folder.
	disk string

	cmd    *exec.Cmd
	exited chan struct{}
}

func (p *process) start() {
	log := must(os.OpenFile(p.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	defer log.Close()
	cmd, exited := exec.Command(p.args[0], p.args[1:]...), make(chan struct{})
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append([]string{"GOMAXPROCS=" + os.Getenv("GOMAXPROCS")}, p.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Pdeathsig: syscall.SIGKILL, // even if the test times out
		// Linux may divide a busy CPU by session, and the whole fleet would then get one program's share.
		Setsid: true,
	}
	if err := cmd.Start(); err != nil {
		p.t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // the state is read from cmd
		close(exited)
	}()
	p.cmd, p.exited = cmd, exited
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

func (p *process) signal(sig syscall.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(sig); err != nil {
		p.t.Fatalf("%s: %v; it ended with %v", p.name, err, p.cmd.ProcessState)
	}
}

func (p *process) kill() {
	p.t.Helper()
	p.signal(syscall.SIGKILL)
	<-p.exited
}

// stop asks for a clean exit, and insists on it.
func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	select {
	case <-p.exited:
		if !p.cmd.ProcessState.Success() {
			p.t.Errorf("after SIGTERM, %s ended with %v", p.name, p.cmd.ProcessState)
		}
	case <-time.After(patience):
		p.t.Fatalf("%s ignores SIGTERM", p.name)
	}
}

// restart stops it cleanly, and returns once it is ready again.
func (p *process) restart() {
	p.t.Helper()
	p.stop()
	p.start()
	awaitReady(p.t, p)
}

func (p *process) ready() error {
	_, err := get(p.readyURL, "")
	return err
}

// awaitReady also proves that no process needs a restart: nothing here starts
// one that the test did not stop.
func awaitReady(t testing.TB, processes ...*process) {
	t.Helper()
	for _, p := range processes {
		await(t, p.name+" to be ready", func() error {
			if !p.running() {
				t.Fatalf("%s ended by itself, with %v", p.name, p.cmd.ProcessState)
			}
			return p.ready()
		})
	}
}
