// Command bench measures Fuseline under overload, beside three plain Go
// services, and says of each target whether it was met. See README.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/tune"
)

func main() {
	tune.PaceCollector() // as the service does, so that the peers and the bare fan-out get the same
	rig.RunIfChild()
	o, chosen, err := parseArguments()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(2)
	}
	if err := run(o, chosen); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(o options, chosen []scenario) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	b := newBench(ctx, o)
	cases := b.planCases(chosen)
	if o.plan {
		return nil
	}
	if o.profile != "" {
		if err := os.MkdirAll(o.profile, 0o755); err != nil {
			return err
		}
	}
	if b.binaries == "" {
		dir, err := os.MkdirTemp("", "fuseline-bench-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		b.binaries = dir
		build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", dir, "./cmd/fuseline", "./cmd/ingest", "./cmd/fuser", "./cmd/archivist")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build fuseline (run this in bench/, or give -bin): %w\n%s", err, output)
		}
	}
	fmt.Printf("%s, %s/%s, %d CPUs shared by the generator, the simulator and the service. Carriers are simulated.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	start := time.Now()
	for _, c := range cases {
		if ctx.Err() == nil {
			b.runCase(c)
		}
	}
	return errors.Join(b.summarise(time.Since(start)), ctx.Err())
}

// planCases lists the scenarios' cases, and prints how long they will take.
func (b *bench) planCases(chosen []scenario) (cases []benchCase) {
	const startUp = time.Second
	var total time.Duration
	for _, s := range chosen {
		for _, c := range s.cases(b) {
			c.label = strings.TrimSuffix(s.name+": "+c.label, ": ")
			takes := time.Duration(b.runs) * (c.takes + startUp)
			fmt.Printf("%8s  %s\n", takes.Round(time.Second), c.label)
			cases, total = append(cases, c), total+takes
		}
	}
	fmt.Printf("%8s  in all, by estimate, with -runs %d\n", total.Round(time.Second), b.runs)
	return cases
}

// abort ends a case from any depth, as t.Fatal ends a test.
type abort struct{ error }

func must(err error) {
	if err != nil {
		panic(abort{err})
	}
}

// runCase prints the medians of the runs that finished. The first that aborts is the last.
func (b *bench) runCase(c benchCase) {
	b.beginCase(c.label)
	defer func() {
		b.stop()
		switch cause := recover().(type) {
		case nil:
		case abort:
			b.fault(cause.error)
		default:
			panic(cause)
		}
		b.endCase(!b.smoke)
	}()
	for b.run = range b.runs {
		c.run()
		b.stop()
		b.endRun()
	}
}
