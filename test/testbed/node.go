package testbed

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/fuseline/fuseline/internal/app/archivistrole"
	"github.com/fuseline/fuseline/internal/app/auditorrole"
	"github.com/fuseline/fuseline/internal/app/fuserrole"
	"github.com/fuseline/fuseline/internal/app/ingestrole"
	"github.com/fuseline/fuseline/internal/cli"
	"github.com/fuseline/fuseline/internal/program"
)

// Node is one process of the service. It keeps its addresses across restarts.
type Node struct {
	Caller
	NATSURL string

	name     string
	args     []string
	isBinary bool
	source   Source
	logs     syncBuffer

	stop    func()
	process *os.Process
	exited  chan struct{}
	code    int
}

// Serve starts `fuseline serve` inside the test's process, and waits until it is ready.
func (w *World) Serve(args ...string) *Node {
	w.T.Helper()
	return w.Command("fuseline", append([]string{"serve"}, args...)...).Start()
}

// ServeBinary is Serve with the real binary, which can be killed and signalled.
func (w *World) ServeBinary(args ...string) *Node {
	w.T.Helper()
	return w.Command("fuseline", append([]string{"serve"}, args...)...).AsBinary().Start()
}

// Role starts "ingest", "fuser", "auditor" or "archivist" inside the test's process.
func (w *World) Role(name, natsURL string, args ...string) *Node {
	w.T.Helper()
	return w.Command(name, append([]string{"--nats-url", natsURL}, args...)...).Start()
}

// Command prepares a server command, with this world's config and data folder
// and free ports. A flag in args overrides those.
func (w *World) Command(name string, args ...string) *Node {
	w.T.Helper()
	n := &Node{Caller: newCaller(w), name: name}
	flag := func(name, value string) string {
		if i := slices.Index(args, name); i >= 0 {
			return args[i+1]
		}
		args = append(args, name, value)
		return value
	}
	flag("--config", w.ConfigPath)
	flag("--data-dir", w.DataDir)
	n.AdminURL = "http://" + flag("--admin-listen", FreeAddress())
	if name == "fuseline" || name == "ingest" {
		n.URL = "http://" + flag("--listen", FreeAddress())
		w.Telnyx.SetWebhookURL(n.URL + "/v1/carrier-events/telnyx")
	}
	if i := slices.Index(args, "--nats-url"); i >= 0 {
		n.NATSURL = args[i+1]
	} else {
		n.NATSURL = "nats://" + flag("--nats-listen", FreeAddress())
	}
	n.args = args
	w.T.Cleanup(func() {
		if n.isBinary {
			n.Kill()
		} else {
			n.Stop()
		}
		if w.T.Failed() {
			logs := n.Logs()
			w.T.Logf("%s logged:\n%s", name, logs[max(0, len(logs)-6000):])
		}
	})
	return n
}

// AsBinary makes Start run the real binary.
func (n *Node) AsBinary() *Node { return n.BuiltFrom(WorkingTree) }

// BuiltFrom makes Start run the real binary of a release, or of the working tree.
func (n *Node) BuiltFrom(s Source) *Node {
	n.isBinary, n.source = true, s
	return n
}

// Start runs the node, again if it was stopped, and waits until it is ready.
func (n *Node) Start() *Node {
	n.T.Helper()
	n.Launch()
	n.Eventually(n.name+" to be ready", func() bool {
		select {
		case <-n.exited:
			n.T.Fatalf("%s exited with %d", n.name, n.code)
		default:
		}
		return n.Ready()
	})
	return n
}

// programs are the binaries that a Node can run in this process, by name.
var programs = map[string]program.Program{
	"fuseline": cli.Program, "ingest": ingestrole.Program, "fuser": fuserrole.Program, "auditor": auditorrole.Program,
	"archivist": archivistrole.Program,
}

// Launch runs the node without waiting for it.
func (n *Node) Launch() {
	n.T.Helper()
	exited := make(chan struct{})
	n.exited = exited
	if !n.isBinary {
		ctx, cancel := context.WithCancel(context.Background())
		n.stop = cancel
		go func() {
			defer close(exited)
			n.code = programs[n.name].Run(ctx, n.args, &program.Stdio{Stdout: &n.logs, Stderr: &n.logs})
		}()
		return
	}
	cmd := exec.Command(n.source.Binary(n.T, n.name), n.args...)
	cmd.Stdout, cmd.Stderr = &n.logs, &n.logs
	n.must(cmd.Start())
	n.process, n.stop = cmd.Process, func() { n.Signal(syscall.SIGTERM) }
	go func() {
		defer close(exited)
		_ = cmd.Wait() // the exit code says it all
		n.code = cmd.ProcessState.ExitCode()
	}()
}

// Stop ends the node as SIGTERM does, and gives its exit code.
func (n *Node) Stop() int {
	if n.exited == nil {
		return 0
	}
	n.client.CloseIdleConnections()
	n.stop()
	return n.Wait()
}

// Wait gives the node's exit code, once it has exited.
func (n *Node) Wait() int {
	<-n.exited
	return n.code
}

// Kill is kill -9, for a real binary.
func (n *Node) Kill() {
	if n.process != nil {
		n.Signal(os.Kill)
		n.Wait()
		n.client.CloseIdleConnections()
	}
}

// Signal sends a signal to a real binary.
func (n *Node) Signal(signal os.Signal) {
	_ = n.process.Signal(signal) // it fails only if the process has exited
}

// Logs is all that the node has written, in every run.
func (n *Node) Logs() string { return n.logs.String() }

// CLI runs a `fuseline` command in this process. The arguments $URL, $ADMIN_URL
// and $NATS_URL stand for the node's.
func (n *Node) CLI(args ...string) (stdout, stderr string, code int) {
	replacer := strings.NewReplacer("$URL", n.URL, "$ADMIN_URL", n.AdminURL, "$NATS_URL", n.NATSURL)
	args = slices.Clone(args)
	for i := range args {
		args[i] = replacer.Replace(args[i])
	}
	var out, errs syncBuffer
	code = cli.Program.Run(n.T.Context(), args, &program.Stdio{Stdin: strings.NewReader(""), Stdout: &out, Stderr: &errs})
	return out.String(), errs.String(), code
}

// Operate runs an operator command with the operator's token, and fails the test if it fails.
func (n *Node) Operate(args ...string) (stdout string) {
	n.T.Helper()
	stdout, stderr, code := n.CLI(append(args, "--admin-url", n.AdminURL, "--admin-token", OperatorToken)...)
	if code != 0 {
		n.T.Fatalf("fuseline %v exited with %d: %s", args, code, stderr)
	}
	return stdout
}

var handedOut sync.Map

// FreeAddress gives a loopback address below the ephemeral range, where no
// outgoing connection can take the port while its node is down.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 10_000+rand.IntN(22_000))
		if _, taken := handedOut.LoadOrStore(address, true); taken {
			continue
		}
		if socket, err := net.Listen("tcp", address); err == nil {
			socket.Close()
			return address
		}
	}
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
