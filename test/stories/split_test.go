package stories_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"

	"github.com/fuseline/fuseline/internal/bus/bustest"
)

// maxProcesses bounds the memory that the stories take.
const maxProcesses = 4

// canSplit reports whether this is a plain run of every story. Any other flag, such as
// -run or -cpuprofile, asks for one process. Under the race detector no core is spare.
func canSplit() bool {
	flag.Parse()
	plain := !bustest.UnderRaceDetector
	flag.Visit(func(f *flag.Flag) {
		plain = plain && slices.Contains([]string{"test.count", "test.paniconexit0", "test.testlogfile", "test.timeout", "test.v"}, f.Name)
	})
	return plain
}

// split deals the stories out to copies of this binary, since a process can tell only one
// at a time. The files that they read go unlogged, so the go command caches no result.
func split(processes int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	list, err := exec.CommandContext(context.Background(), self, "-test.list=^(Test|Fuzz|Example)").Output()
	if err != nil {
		return fmt.Errorf("list the stories: %w", err)
	}
	hands := make([][]string, processes)
	for i, name := range strings.Fields(string(list)) {
		hands[i%processes] = append(hands[i%processes], name)
	}
	var (
		running  sync.WaitGroup
		printing sync.Mutex
		faults   = make([]error, processes)
	)
	for i, names := range hands {
		args := []string{"-test.run=^(" + strings.Join(names, "|") + ")$"}
		flag.Visit(func(f *flag.Flag) {
			if f.Name != "test.testlogfile" {
				args = append(args, "-"+f.Name+"="+f.Value.String())
			}
		})
		running.Go(func() {
			var out []byte
			out, faults[i] = exec.CommandContext(context.Background(), self, args...).CombinedOutput()
			printing.Lock()
			defer printing.Unlock()
			fmt.Print(string(out))
		})
	}
	running.Wait()
	return errors.Join(faults...)
}
