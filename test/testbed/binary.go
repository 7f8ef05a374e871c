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

var (
	// built has the paths of the binaries that are known to be up to date. It is
	// read without the lock, so that a restart never waits for another test's build.
	built    sync.Map
	building sync.Mutex
)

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

// Binary builds a command from s, once for all of a package's tests. It is kept in
// .bin beside them, so that the next run links it only if the code has changed.
func (s Source) Binary(t testing.TB, name string) string {
	t.Helper()
	dir := filepath.Join(packageDir, ".bin", s.String())
	path, pkg := filepath.Join(dir, name), "github.com/fuseline/fuseline/cmd/"+name
	if name == "nats-server" {
		pkg = "github.com/nats-io/nats-server/v2"
	}
	if _, ok := built.Load(path); ok {
		return path
	}
	building.Lock()
	defer building.Unlock()
	if _, ok := built.Load(path); ok {
		return path
	}
	build := func(module, output string) {
		run(t, module, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", output, pkg)
	}
	if s == WorkingTree {
		build(packageDir, path)
	} else if _, err := os.Stat(path); err != nil { // a release never changes
		module := filepath.Join(dir, "source")
		s.unpack(t, module)
		build(module, path+".partial")
		if err := os.Rename(path+".partial", path); err != nil {
			t.Fatal(err)
		}
	}
	built.Store(path, true)
	return path
}

// packageDir is the folder of the package under test, before any test leaves it.
var packageDir, _ = os.Getwd()

func (s Source) unpack(t testing.TB, dir string) {
	t.Helper()
	if _, err := os.Stat(dir); err == nil {
		return
	}
	archive, partial := filepath.Join(t.TempDir(), "source.tar"), dir+".partial"
	if err := os.MkdirAll(partial, 0o700); err != nil {
		t.Fatal(err)
	}
	// From a subfolder, git would archive only that folder.
	root := strings.TrimSpace(run(t, packageDir, "git", "rev-parse", "--show-toplevel"))
	run(t, root, "git", "archive", "--output", archive, string(s))
	run(t, partial, "tar", "-xf", archive)
	if err := os.Rename(partial, dir); err != nil {
		t.Fatal(err)
	}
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
