package call_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/fuseline/fuseline/internal/voice/call"
)

var epoch = time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)

func testRules() call.Rules {
	return call.Rules{
		Routes:         []string{"primary", "backup"},
		CommandTimeout: 5 * time.Second, RingTimeout: 30 * time.Second,
		InputTimeout: 15 * time.Second, EventTimeout: 5 * time.Second, Retention: time.Hour,
		BackupNotice: "On backup.", Confirmation: "You {result}.", Goodbye: "Goodbye.", Receipt: "{result}, case {case_number}",
	}
}

func testCall() *call.Call {
	return &call.Call{
		Tenant: "acme", ID: "alert-1", Nonce: "n", Created: epoch, Phone: "+12025550101", Country: "US",
		Message: "Was it you?", Choices: map[string]string{"1": "confirmed", "2": "blocked"}, WantReceipt: true,
	}
}

// reload is what storing the call and reading it elsewhere leaves of it.
func reload(c *call.Call) *call.Call {
	stored, err := json.Marshal(c)
	loaded := new(call.Call)
	if err != nil || json.Unmarshal(stored, loaded) != nil {
		panic("the call does not survive JSON")
	}
	return loaded
}

// TestScenarios runs the scripts in testdata. Each line is one of:
//
//	reply KIND FATE...   the next commands of that kind get these fates, not "accepted";
//	                     "crash" is a driver that dies in mid-command, "alive" a live leg
//	open ROUTE           its breaker refuses from now on
//	start                the call is stored
//	event LEG WHAT...    initiated, answered, machine, spoken, gathered STATUS [KEY], cleared CAUSE [SIP]
//	wait [DURATION]      time passes, to the call's own timer if no duration is given
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata/scenarios", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s := &scenario{call: testCall(), rules: testRules(), now: epoch, replies: map[call.Kind][]string{}}
			d.MaybeScanArgs(t, "count_as_failure", &s.rules.CountAsFailure)
			d.MaybeScanArgs(t, "routes", &s.rules.Routes)
			d.MaybeScanArgs(t, "receipt", &s.call.WantReceipt)
			for line := range strings.Lines(d.Input) {
				s.obey(t, strings.Fields(line))
			}
			return s.log.String()
		})
	})
}

type scenario struct {
	call     *call.Call
	rules    call.Rules
	now, due time.Time
	replies  map[call.Kind][]string
	open     []string
	log      strings.Builder
}

func (s *scenario) say(format string, args ...any) {
	fmt.Fprintf(&s.log, "%7s  %s\n", s.now.Sub(epoch), fmt.Sprintf(format, args...))
}

func (s *scenario) obey(t *testing.T, words []string) {
	switch words[0] {
	case "reply":
		s.replies[call.Kind(words[1])] = words[2:]
		return
	case "open":
		s.open = append(s.open, words[1])
		return
	case "start":
	case "event":
		leg, _ := strconv.Atoi(words[1])
		event := parseEvent(t, words[2:])
		event.Connection, event.ControlID = s.call.Legs[leg].Connection, "leg"+words[1]
		note := ""
		if !s.call.AddEvent(s.now, leg, event) {
			note = " (nothing new)"
		}
		s.say("< %s %s%s", event.Connection, strings.Join(words[2:], " "), note)
	case "wait":
		if len(words) == 1 {
			s.now = s.due
			break
		}
		d, err := time.ParseDuration(words[1])
		if err != nil {
			t.Fatal(err)
		}
		s.now = s.now.Add(d)
	default:
		t.Fatalf("unknown line %q", words)
	}
	for s.drive() {
	}
}

func parseEvent(t *testing.T, words []string) call.Event {
	words = append(slices.Clone(words), "", "")
	switch words[0] {
	case "initiated":
		return call.Event{Initiated: true}
	case "answered":
		return call.Event{Answered: true}
	case "machine":
		return call.Event{Machine: true}
	case "spoken":
		return call.Event{Spoken: true}
	case "gathered":
		return call.Event{Gathered: &call.Gathered{Status: words[1], Digits: words[2]}}
	case "cleared":
		sip, _ := strconv.Atoi(words[2])
		return call.Event{Cleared: &call.Cleared{Cause: words[1], SIP: sip}}
	}
	t.Fatalf("unknown event %q", words[0])
	return call.Event{}
}

func (s *scenario) drive() (more bool) {
	a := s.call.Step(s.now, s.rules)
	s.call = reload(s.call)
	switch a.Kind {
	case call.Wait:
		s.due = a.Until
		return false
	case call.Forget:
		s.say("forget")
		return false
	case call.Pick:
		i := slices.IndexFunc(a.Routes, func(r string) bool { return !slices.Contains(s.open, r) })
		if i < 0 {
			s.call.NoRoute(s.now, s.rules, a, time.Time{})
			break
		}
		s.call.Routed(s.now, a, call.Route{Name: a.Routes[i], Connection: a.Routes[i], Backup: a.Routes[i] != s.rules.Routes[0]})
	case call.Report:
		s.say("health %s: %s", a.Route, s.call.Legs[a.Leg].Health)
	case call.Publish:
		var dispositions []call.Disposition
		for _, l := range s.call.Legs {
			dispositions = append(dispositions, l.Disposition)
		}
		s.say("RESULT %s %s", s.call.Result, dispositions)
		s.call.Done(s.now, a, call.Reply{})
	default:
		s.command(a)
	}
	return true
}

func (s *scenario) command(a call.Action) {
	status := string(call.Accepted)
	if queue := s.replies[a.Kind]; len(queue) > 0 {
		status, s.replies[a.Kind] = queue[0], queue[1:]
	}
	what := []string{string(a.Kind), a.Route}
	if a.Kind == call.Dial {
		what = append(what, "#"+a.CommandID[:4])
	}
	if a.Words != "" {
		what = append(what, strconv.Quote(a.Words))
	}
	s.say("%s: %s", strings.Join(what, " "), status)
	switch status {
	case "crash":
	case "alive":
		s.call.Done(s.now, a, call.Reply{Status: call.Accepted, Alive: true})
	case string(call.Accepted):
		s.call.Done(s.now, a, call.Reply{Status: call.Accepted, ControlID: fmt.Sprint("leg", a.Leg)})
	default:
		s.call.Done(s.now, a, call.Reply{Status: call.Status(status)})
	}
}
