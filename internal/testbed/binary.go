package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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
	binaries.Lock()
	defer binaries.Unlock()
	if binaries.dir == "" {
		t.Fatal("the package's TestMain must call testbed.Main")
	}
	path, pkg := filepath.Join(binaries.dir, name), "github.com/fuseline/fuseline/cmd/"+name
	if name == "nats-server" {
		pkg = "github.com/nats-io/nats-server/v2"
	}
	if !binaries.built[name] {
		if out, err := exec.Command("go", "build", "-ldflags=-w", "-o", path, pkg).CombinedOutput(); err != nil {
			t.Fatalf("build %s: %v\n%s", name, err, out)
		}
		binaries.built[name] = true
	}
	return path
}
