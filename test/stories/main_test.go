package stories_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func TestMain(m *testing.M) {
	if processes := min(runtime.GOMAXPROCS(0), maxProcesses); processes > 1 && canSplit() {
		if err := split(processes); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	// A simulated clock moves only when every goroutine waits, so a second core
	// mostly spins. The flag -cpu gives it more.
	runtime.GOMAXPROCS(1)
	if !bustest.UnderRaceDetector {
		// Memory that the runtime gives back between two stories is slow to get again, so collect only at a limit.
		debug.SetGCPercent(-1)
		debug.SetMemoryLimit(768 << 20)
	}
	bustest.Main(m)
}
