package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/peer"
)

type options struct {
	runs    int
	seconds float64
	scale   float64
	ids     bool
	maxLag  time.Duration
	smoke   bool
	plan    bool

	// Each of these, if given, replaces the values that a scenario would go through.
	worlds, vendors, peerNames []string
	sigmas, loads              []float64
	transports                 []load.Transport
	fuserCounts, verdicts      []int

	soak, swapsFor, settle time.Duration
	backlog, followUps     int

	binaries, archives, svg, profile string
}

// listFlag takes values with commas between them.
func listFlag[T any](to *[]T, name, usage string, parse func(string) (T, error)) {
	flag.Func(name, usage, func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			value, err := parse(text)
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(*to, func(given T) bool { return any(given) == any(value) }) {
				*to = append(*to, value)
			}
		}
		return nil
	})
}

func oneOf[T ~string](values ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		if i := slices.IndexFunc(values, func(v T) bool { return strings.EqualFold(string(v), text) }); i >= 0 {
			return values[i], nil
		}
		return "", fmt.Errorf("%q is not one of %v", text, values)
	}
}

func positive[T int | float64](text string) (T, error) {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !(value > 0) || math.IsInf(value, 0) || float64(T(value)) != value {
		return 0, fmt.Errorf("%q is not a number above 0 of the kind needed", text)
	}
	return T(value), nil
}

func (o *options) declareFlags() {
	flag.IntVar(&o.runs, "runs", 3, "how often each case is run; a figure is the median")
	flag.Float64Var(&o.seconds, "seconds", 0, "how long each step of load is measured (default: the scenario's own)")
	flag.Float64Var(&o.scale, "scale", 1, "multiplies capacity, and the load with it; below 1 for a small machine")
	flag.BoolVar(&o.ids, "ids", true, "send an id with each request; \"swaps\" and \"rechecks\" always do")
	flag.DurationVar(&o.maxLag, "max-lag", 100*time.Millisecond, "a request sent later than this does not count as sent")
	flag.BoolVar(&o.smoke, "smoke", false, "only check that the benchmark works: one short, light run, and no target is judged")
	flag.BoolVar(&o.plan, "plan", false, "only list the cases, and how long they would take")

	listFlag(&o.worlds, "world", "a `list` of carriers: fast, slow", oneOf(fastCarriers, slowCarriers))
	listFlag(&o.sigmas, "sigma", "a `list` of spreads of the providers' latency, such as 0.2,1", positive[float64])
	listFlag(&o.loads, "load", "a `list` of multiples of capacity, such as 1.3,10", positive[float64])
	listFlag(&o.transports, "transport", "a `list` of: nats, http", oneOf(load.NATS, load.HTTP))
	listFlag(&o.fuserCounts, "fusers", "a `list` of how many fusers share a quota", positive[int])
	listFlag(&o.verdicts, "verdicts", "a `list` of how many verdicts \"stored\" stores", positive[int])
	listFlag(&o.vendors, "vendor", "a `list` of ways to count a quota: "+strings.Join(vendors, ", "), oneOf(vendors...))
	listFlag(&o.peerNames, "peer", "a `list` of: "+strings.Join(peer.Names, ", ")+"; or "+noPeer, oneOf(append([]string{noPeer}, peer.Names...)...))

	flag.DurationVar(&o.soak, "soak", 10*time.Minute, "how long \"memory\" watches")
	flag.DurationVar(&o.swapsFor, "swaps-for", 5*time.Minute, "how long \"swaps\" sends requests")
	flag.DurationVar(&o.settle, "settle", 2*time.Minute, "the longest wait for follow-ups and rechecks to be stored or to end")
	flag.IntVar(&o.backlog, "backlog", 5000, "how many verdicts wait in \"rechecks\"")
	flag.IntVar(&o.followUps, "follow-ups", 50_000, "how many follow-ups wait in \"follow-ups\"")

	flag.StringVar(&o.binaries, "bin", "", "the `folder` of the commands fuseline, ingest, fuser and archivist (default: build them)")
	flag.StringVar(&o.archives, "archives", "", "keep the archives of \"stored\", \"backtest\" and \"history-rule\" in this `folder`, and use them again")
	flag.StringVar(&o.svg, "svg", "", "write the curve of \"peers\" on fast carriers to this `file`")
	flag.StringVar(&o.profile, "profile", "", "save a CPU profile of the service in this `folder`, for each step of the first run")
}

func usage() {
	fmt.Fprintf(os.Stderr, "Usage: go run . [flags] [scenario ...]\n\n%q stands for the scenarios marked *, and is the default. %q is every one.\n\n", targetsGroup, allGroup)
	for _, s := range scenarios {
		mark := " "
		if s.groups&inTargets != 0 {
			mark = "*"
		}
		fmt.Fprintf(os.Stderr, "%s %-15s %s\n", mark, s.name, s.about)
	}
	fmt.Fprintln(os.Stderr, "\nFlags. A list replaces the values that a scenario would go through:")
	flag.PrintDefaults()
}

func parseArguments() (o options, chosen []scenario, err error) {
	o.declareFlags()
	flag.Usage = usage
	// Flags may follow a scenario's name.
	var names []string
	for flag.Parse(); flag.NArg() > 0; _ = flag.CommandLine.Parse(flag.Args()[1:]) { // it exits on an error
		names = append(names, flag.Arg(0))
	}
	if o.smoke {
		o.runs, o.scale, o.maxLag = 1, 0.125, 2*time.Second
		o.soak, o.swapsFor, o.settle = time.Second, 2*time.Second, 15*time.Second
		o.verdicts, o.backlog, o.followUps = []int{5000}, 20, 500
	}
	if min(o.soak, o.swapsFor, o.settle) <= 0 || !(o.scale > 0) || !(o.seconds >= 0) || min(o.runs, o.backlog, o.followUps) <= 0 {
		return o, nil, errors.New("durations, counts and -scale must be above 0")
	}
	chosen, err = choose(names, o.smoke)
	return o, chosen, err
}

// each is what a flag gave, or else a scenario's own values.
func each[T any](given []T, own ...T) []T {
	if len(given) > 0 {
		return given
	}
	return own
}

// few is each, but keeps only the last of a scenario's own values in a smoke run.
func few[T any](o options, given []T, own ...T) []T {
	if o.smoke {
		own = own[len(own)-1:]
	}
	return each(given, own...)
}

// pause is a time that -seconds does not change, such as a warm-up.
func (o options) pause(d time.Duration) time.Duration {
	if o.smoke {
		return d / 10
	}
	return d
}

// length is how long a step is measured, given the scenario's own choice.
func (o options) length(own time.Duration) time.Duration {
	return cmp.Or(time.Duration(o.seconds*float64(time.Second)), o.pause(own))
}
