package e2e_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/fuseline/fuseline/test/testbed"
)

func TestDemoLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		const anyPort = "127.0.0.1:0"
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
