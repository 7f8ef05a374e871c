package health_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/fuseline/fuseline/health"
)

const newestVersion = 1

var (
	epoch    = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	defaults = health.Rules{
		Window: time.Minute, MinCalls: 10, FailureRate: 0.5, SlowP95: 3 * time.Second,
		StreakFailures: 5, StreakLasting: 15 * time.Second,
		Cooldown: 30 * time.Second, MaxCooldown: 5 * time.Minute, SuccessThreshold: 2,
	}
)

// TestScenarios runs testdata/scenarios, whose README lists the commands.
// After a change of behaviour, run it with -rewrite and read the diff.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		if strings.HasSuffix(path, ".md") {
			return
		}
		s := &scenario{machine: &health.Machine{}, now: epoch, rules: defaults, version: newestVersion, started: map[string]health.Outcome{}}
		s.configure(nil)
		datadriven.RunTest(t, path, s.run)
	})
}

// scenario plays the fusers, on a simulated clock.
type scenario struct {
	machine *health.Machine
	rules   health.Rules
	seq     uint64
	now     time.Time
	leases  uint64
	version int
	started map[string]health.Outcome
	out     strings.Builder
}

type args struct {
	t *testing.T
	*datadriven.TestData
}

func arg[T any](a args, name string, value T) T {
	a.MaybeScanArgs(a.t, name, &value)
	return value
}

func (a args) key() health.Key {
	provider, country, _ := strings.Cut(a.CmdArgs[0].Key, "/")
	return health.Key{Provider: provider, Country: country}
}

var results = map[string]health.Result{
	"ok": health.Good, "no-data": health.Good, "fail": health.Failed, "account": health.AccountFault,
	"bad-number": health.Inconclusive, "cancelled": health.Inconclusive,
}

func (a args) result(name string) health.Result {
	result, known := results[name]
	if !known {
		a.Fatalf(a.t, "unknown result %q", name)
	}
	return result
}

func (s *scenario) run(t *testing.T, d *datadriven.TestData) string {
	a := args{t, d}
	s.out.Reset()
	if d.HasArg("at") {
		s.now = epoch.Add(arg(a, "at", time.Duration(0)))
	}
	switch d.Cmd {
	case "configure":
		r := &s.rules
		r.StreakFailures, r.StreakLasting = arg(a, "streak", r.StreakFailures), arg(a, "lasting", r.StreakLasting)
		r.SuccessThreshold, r.Cooldown = arg(a, "success-threshold", r.SuccessThreshold), arg(a, "cooldown", r.Cooldown)
		r.MinCalls = arg(a, "min-calls", r.MinCalls)
		s.version = arg(a, "version", s.version)
		s.configure(arg(a, "without", []string(nil)))
	case "tick":
		s.entry(func() {})
	case "calls":
		s.calls(a)
	case "start":
		s.start(a)
	case "finish":
		o := s.started[d.CmdArgs[0].Key]
		o.Result, o.Latency = a.result(d.CmdArgs[1].Key), arg(a, "latency", 50*time.Millisecond)
		s.entry(func() { s.machine.Observe(o) })
	case "load":
		s.entry(func() { s.machine.Load(d.CmdArgs[0].Key, arg(a, "active", 0)) })
	case "open", "release", "reset", "drill":
		s.entry(func() {
			if err := s.machine.Command(health.Command{Key: a.key(), Action: health.Action(d.Cmd), By: "oncall"}); err != nil {
				fmt.Fprintln(&s.out, "refused:", err)
			}
		})
	case "restart":
		s.machine = restored(t, s.machine)
	case "status":
		for _, key := range s.machine.Keys() {
			status := s.machine.Status(key)
			fmt.Fprintf(&s.out, "%s %s, window: %s\n", key, status.Last.To, figures(status.Window))
		}
	default:
		d.Fatalf(t, "unknown command")
	}
	return s.out.String()
}

func (s *scenario) configure(without []string) {
	settings := health.Settings{Default: s.rules, Providers: map[string]health.Rules{}, Version: s.version}
	for _, provider := range []string{"twilio", "vonage"} {
		if !slices.Contains(without, provider) {
			settings.Providers[provider] = s.rules
		}
	}
	s.entry(func() { s.machine.Configure(settings) })
}

// permit does what a fuser does before a call.
func (s *scenario) permit(a args) (o health.Outcome, allowed bool) {
	s.leases++
	claim := health.Claim{Key: a.key(), Lease: s.leases, For: 6 * time.Second, OwnCredentials: a.HasArg("own-credentials")}
	s.entry(func() { allowed = s.machine.Claim(claim) })
	o = health.Outcome{Key: claim.Key, OwnCredentials: claim.OwnCredentials, Background: a.HasArg("background")}
	o.Tag, o.TagKeyID = uint32(arg(a, "number", 0)), uint32(arg(a, "tag-key", 0))
	own, whole := s.machine.Last(o.Key), s.machine.Last(o.Whole())
	o.Generation, o.WholeGeneration = own.Generation, whole.Generation
	if own.To == health.HalfOpen || whole.To == health.HalfOpen {
		o.Lease = claim.Lease
	}
	return o, allowed
}

func (s *scenario) calls(a args) {
	var pattern []string
	for _, name := range a.CmdArgs[1:] {
		if _, isResult := results[name.Key]; isResult {
			pattern = append(pattern, slices.Repeat([]string{name.Key}, arg(a, name.Key, 0))...)
		}
	}
	made, asked := 0, slices.Repeat(pattern, arg(a, "times", 1))
	for i, name := range asked {
		if i > 0 {
			s.now = s.now.Add(arg(a, "every", time.Duration(0)))
		}
		if o, allowed := s.permit(a); allowed {
			made++
			if n := arg(a, "numbers", 0); n > 0 {
				o.Tag += uint32(i % n)
			}
			if a.HasArg("new-keys") {
				o.Tag, o.TagKeyID = o.Tag+uint32(100*i), uint32(i)
			}
			o.Result, o.Latency = a.result(name), arg(a, "latency", 50*time.Millisecond)
			s.entry(func() { s.machine.Observe(o) })
		}
	}
	fmt.Fprintf(&s.out, "%d of %d calls made\n", made, len(asked))
}

func (s *scenario) start(a args) {
	made, asked := 0, arg(a, "requests", 1)
	for range asked {
		if o, allowed := s.permit(a); allowed {
			made++
			s.started[arg(a, "as", "")] = o
		}
	}
	fmt.Fprintf(&s.out, "%d of %d calls started\n", made, asked)
}

func (s *scenario) entry(apply func()) {
	s.seq++
	s.machine.Advance(s.seq, s.now)
	s.print()
	apply()
	s.print()
}

func (s *scenario) print() {
	probes, transitions := s.machine.Drain()
	for _, p := range probes {
		fmt.Fprintf(&s.out, "%s %s: probe %s (%d of %d good)\n", p.At.Sub(epoch), p.Key, p.Result, p.Successes, p.Needed)
	}
	for _, t := range transitions {
		notes := []string{string(t.Cause)}
		note := func(applies bool, text string) {
			if applies {
				notes = append(notes, text)
			}
		}
		note(t.To == health.Open && t.Calls > 0, figures(t.Figures))
		note(t.Cooldown > 0, "cooldown "+t.Cooldown.String())
		note(t.Active > 0, fmt.Sprint(t.Active, " active"))
		note(t.Account, "marked account")
		note(t.Drill, "marked drill")
		fmt.Fprintf(&s.out, "%s %s: %s -> %s (%s)\n", t.At.Sub(epoch), t.Key, t.From, t.To, strings.Join(notes, ", "))
	}
}

func figures(f health.Figures) string {
	return fmt.Sprintf("%d of %d failed, p95 %s", f.Failures, f.Calls, f.P95)
}
