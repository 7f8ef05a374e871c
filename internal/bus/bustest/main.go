package bustest

import (
	"flag"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"testing"

	"github.com/fuseline/fuseline/internal/disktest"
)

// Main is the TestMain of a package whose tests mostly wait. It runs eight of them
// for each core, unless -parallel says otherwise or the race detector needs the CPU.
// Their temporary files stay in memory where that is possible.
func Main(m *testing.M) {
	info, _ := debug.ReadBuildInfo()
	if info != nil && !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		_ = flag.Set("test.parallel", strconv.Itoa(8*runtime.GOMAXPROCS(0))) // the flag exists in every test
	}
	disktest.KeepInMemory()
	m.Run()
}
