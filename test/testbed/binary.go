package testbed

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

var binaries struct {
	sync.Mutex
	dir   string
	built map[string]bool
}

// Main is the TestMain of a package that uses real binaries.
func Main(m *testing.M) {
	dir, err := os.MkdirTemp("", "fuseline-binaries-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	binaries.dir, binaries.built = dir, map[string]bool{}
	code := m.Run()
	os.RemoveAll(dir)
	os.Exit(code)
}

// Binary builds one of the module's commands, or nats-server at the version
// that the module pins, once for all of a package's tests.
func Binary(t testing.TB, name string) string {
	t.Helper()
	return WorkingTree.Binary(t, name)
}

// Source is what binaries are built from: a released commit, or WorkingTree.
type Source string

// WorkingTree is the code under test.
const WorkingTree Source = ""

func (s Source) String() string {
	if s == WorkingTree {
		return "working-tree"
	}
	return fmt.Sprintf("%.7s", string(s))
}

// releases has one commit on each line. .ci/apidiff reads it too.
//
//go:embed releases.txt
var releases string

// Releases gives every released commit. Without them in the git history the
// test is skipped, or fails if the variable CI is set.
func Releases(t testing.TB) (all []Source) {
	t.Helper()
	for commit := range strings.FieldsSeq(releases) {
		if out, err := exec.Command("git", "cat-file", "-e", commit+"^{commit}").CombinedOutput(); err != nil {
			stop := t.Skipf
			if os.Getenv("CI") != "" {
				stop = t.Fatalf
			}
			stop("this test needs a full git clone, with the released commit %s: %v\n%s", commit, err, out)
		}
		all = append(all, Source(commit))
	}
	return all
}

// Binary builds a command from s, once for all of a package's tests.
func (s Source) Binary(t testing.TB, name string) string {
	t.Helper()
	binaries.Lock()
	defer binaries.Unlock()
	if binaries.dir == "" {
		t.Fatal("the package's TestMain must call testbed.Main")
	}
	dir := filepath.Join(binaries.dir, s.String())
	path, pkg := filepath.Join(dir, name), "github.com/fuseline/fuseline/cmd/"+name
	if name == "nats-server" {
		pkg = "github.com/nats-io/nats-server/v2"
	}
	if !binaries.built[path] {
		module := ""
		if s != WorkingTree {
			module = filepath.Join(dir, "source")
			s.unpack(t, module)
		}
		run(t, module, "go", "build", "-ldflags=-w", "-o", path, pkg)
		binaries.built[path] = true
	}
	return path
}

func (s Source) unpack(t testing.TB, dir string) {
	t.Helper()
	if binaries.built[dir] {
		return
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	// From a subfolder, git would archive only that folder.
	root := strings.TrimSpace(run(t, "", "git", "rev-parse", "--show-toplevel"))
	run(t, root, "git", "archive", "--output", dir+".tar", string(s))
	run(t, dir, "tar", "-xf", dir+".tar")
	binaries.built[dir] = true
}

func run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}
