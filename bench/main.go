// Command bench measures Fuseline under overload, beside three plain Go
// services, and says of each target whether it was met. See README.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/tune"
)

type options struct {
	step, flood, peerStep, peerFlood, soak time.Duration
	swapsFor, settle                       time.Duration

	scale    float64
	sigma    float64
	verdicts int
	backlog  int
	ids      bool
	maxLag   time.Duration
	smoke    bool

	binaries, svg, profile string
}

// scenario is a part of the benchmark that can be run alone.
type scenario struct {
	name, about string
	run         func(*bench)
}

var scenarios = []scenario{
	{"p99", "P99 at each step from 1× to 10×, over NATS and HTTP", (*bench).p99},
	{"goodput", "goodput and whole verdicts at 10×", (*bench).goodput},
	{"p0", "P0 is never shed, and stays near its idle P99", (*bench).p0},
	{"shares", "P1 is not shed up to 5×; P2 and P3 get their shares", (*bench).shares},
	{"peers", "the same steps for the three peers; draws the curve", (*bench).peers},
	{"step", "from 0.5× to 10× and back, and a cold start at 10×", (*bench).stepAndColdStart},
	{"slow-providers", "140 ms providers, a slow tail, and a jump in latency", (*bench).slowProviders},
	{"tenants", "one tenant floods its class", (*bench).tenants},
	{"hang", "a provider hangs, in one country or all", (*bench).hang},
	{"hidden-queue", "ample seats, but the provider queues inside", (*bench).hiddenQueue},
	{"burst", "100 requests at once on a quiet service", (*bench).burst},
	{"peak", "peak throughput against the bare fan-out", (*bench).peak},
	{"cpu", "10× when the CPU is the limit", (*bench).cpuLimit},
	{"sync", "the cost of nats.sync: always", (*bench).syncAlways},
	{"replicas", "the cost of three replicas", (*bench).replicas},
	{"fusers", "capacity against the number of fusers", (*bench).fusers},
	{"delivery", "webhooks at capacity, and revocations at 10×", (*bench).delivery},
	{"transitions", "how soon a breaker transition reaches every fuser", (*bench).transitions},
	{"all-open", "a verdict with every breaker open", (*bench).allOpen},
	{"swaps", "swaps that only one slow carrier sees, at half load", (*bench).swaps},
	{"rechecks", "how soon the verdicts that an outage left are rechecked", (*bench).rechecks},
	{"stored", "memory, P99 and restart time with millions of verdicts", (*bench).stored},
	{"memory", "memory over a long flood", (*bench).memory},
}

func main() {
	tune.PadHeap() // as the service does, so that the peers and the bare fan-out get the same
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

func parseArguments() (o options, chosen []scenario, err error) {
	flag.DurationVar(&o.step, "step", 8*time.Second, "how long a step of load lasts")
	flag.DurationVar(&o.flood, "flood", 90*time.Second, "how long the 10× step lasts")
	flag.DurationVar(&o.peerStep, "peer-step", 4*time.Second, "the same as -step, for a peer")
	flag.DurationVar(&o.peerFlood, "peer-flood", 20*time.Second, "the same as -flood, for a peer")
	flag.DurationVar(&o.soak, "soak", 10*time.Minute, "how long memory is watched")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies capacity, and the load with it; below 1 for a small machine")
	flag.IntVar(&o.verdicts, "verdicts", 2_000_000, "how many verdicts the scenario \"stored\" stores")
	flag.DurationVar(&o.swapsFor, "swaps-for", 5*time.Minute, "how long the scenario \"swaps\" sends requests")
	flag.Float64Var(&o.sigma, "sigma", sim.DefaultSigma, "the spread of the slow carriers' latency in \"swaps\"")
	flag.IntVar(&o.backlog, "backlog", 5000, "how many verdicts wait in the scenario \"rechecks\"")
	flag.DurationVar(&o.settle, "settle", 2*time.Minute, "the longest wait for follow-ups and rechecks to end")
	flag.BoolVar(&o.ids, "ids", false, "send an id with each request, as \"swaps\" and \"rechecks\" always do")
	flag.DurationVar(&o.maxLag, "max-lag", 100*time.Millisecond, "a request sent later than this does not count as sent")
	flag.BoolVar(&o.smoke, "smoke", false, "only check that the benchmark works: short, light, and no target is judged")
	flag.StringVar(&o.binaries, "bin", "", "the `folder` of the commands fuseline, ingest and fuser (default: build them)")
	flag.StringVar(&o.svg, "svg", "", "write the curve to this `file`")
	flag.StringVar(&o.profile, "profile", "", "write a CPU profile of the service at its peak to this `file`")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Usage: go run . [flags] [scenario ...]\n\nScenarios (default: all):")
		for _, s := range scenarios {
			fmt.Fprintf(os.Stderr, "  %-15s %s\n", s.name, s.about)
		}
		fmt.Fprintln(os.Stderr, "\nFlags:")
		flag.PrintDefaults()
	}
	flag.Parse()
	names := flag.Args()
	if o.smoke {
		const brief = 300 * time.Millisecond
		o.step, o.flood, o.peerStep, o.peerFlood, o.soak = brief, 2*brief, brief/2, brief, 4*brief
		o.scale, o.verdicts, o.maxLag = 0.125, 5000, 2*time.Second
		o.swapsFor, o.backlog, o.settle = 2*time.Second, 20, 15*time.Second
		if len(names) == 0 {
			names = []string{"p99", "goodput", "p0", "shares", "peers", "swaps", "rechecks"}
		}
	}
	if min(o.step, o.flood, o.peerStep, o.peerFlood, o.soak, o.swapsFor, o.settle) <= 0 || min(o.scale, o.sigma) <= 0 || min(o.verdicts, o.backlog) <= 0 {
		return o, nil, errors.New("durations, -scale, -sigma, -verdicts and -backlog must be above 0")
	}
	if len(names) == 0 {
		return o, scenarios, nil
	}
	for _, name := range names {
		i := slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == name })
		if i < 0 {
			return o, nil, fmt.Errorf("no scenario is named %q; -h lists them, and flags go first", name)
		}
		chosen = append(chosen, scenarios[i])
	}
	return o, chosen, nil
}

func run(o options, chosen []scenario) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if o.binaries == "" {
		dir, err := os.MkdirTemp("", "fuseline-bench-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		o.binaries = dir
		build := exec.CommandContext(ctx, "go", "build", "-C", "..", "-o", dir, "./cmd/fuseline", "./cmd/ingest", "./cmd/fuser")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build fuseline (run this in bench/, or give -bin): %w\n%s", err, output)
		}
	}
	b, start := newBench(ctx, o), time.Now()
	fmt.Printf("%s, %s/%s, %d CPUs shared by the generator, the simulator and the service. 1× is %.0f a second.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.rate(1))
	for _, s := range chosen {
		if ctx.Err() == nil {
			b.runScenario(s)
		}
	}
	return errors.Join(b.summarise(time.Since(start)), ctx.Err())
}
