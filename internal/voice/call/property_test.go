package call_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/fuseline/fuseline/internal/voice/call"
)

// results says what each kind of customer must come to, on any working route.
var results = map[string]string{
	"presses 1": "confirmed", "presses 2 and hangs up": "blocked",
	"is silent": call.NoInput, "hangs up": call.NoInput, "hangs up at once": call.NoInput,
	"is busy": call.Unreached, "does not answer": call.Unreached,
}

var (
	customers    = []string{"presses 1", "presses 2 and hangs up", "is silent", "hangs up", "hangs up at once", "is busy", "does not answer"}
	workingKinds = []string{"healthy", "loses responses"}
	routeKinds   = append([]string{"sip 503", "http 503", "refuses connections", "silent"}, workingKinds...)
)

// Whatever the order and repeats of events, however they race the replies,
// with two rival drivers that may die at any point, the result is the one that
// the customer gave, and nobody is rung or texted twice.
func TestOrderRepeatsAndCrashesChangeNothing(t *testing.T) {
	for name, value := range map[string]string{"rapid.seed": "7", "rapid.checks": "500"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			if err := flag.Set(name, value); err != nil {
				t.Fatal(err)
			}
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		w := &world{
			t: t, call: testCall(), rules: testRules(), now: epoch, seen: map[string]bool{}, dead: map[int]bool{},
			customer: rapid.SampledFrom(customers).Draw(t, "customer"),
			routes: map[string]string{
				"primary": rapid.SampledFrom(routeKinds).Draw(t, "primary"),
				"backup":  rapid.SampledFrom(routeKinds).Draw(t, "backup"),
			},
			crashes: rapid.IntRange(0, 2).Draw(t, "crashes"),
		}
		w.run()

		want, rings := results[w.customer], 1
		primaryWorks := slices.Contains(workingKinds, w.routes["primary"])
		if !primaryWorks && !slices.Contains(workingKinds, w.routes["backup"]) {
			want, rings = call.Failed, 0
		}
		if w.call.Result != want || w.rings != rings || len(w.heard) > 1 {
			t.Fatalf("result %q after %d rings and messages %q; want %q after %d", w.call.Result, w.rings, w.heard, want, rings)
		}
		if len(w.heard) == 1 && strings.HasPrefix(w.heard[0], w.rules.BackupNotice) == primaryWorks {
			t.Fatalf("heard %q with the primary %s", w.heard[0], w.routes["primary"])
		}
		if w.reports != len(w.call.Legs) {
			t.Fatalf("the breakers heard of %d legs %d times", len(w.call.Legs), w.reports)
		}
		texts := 0
		if w.call.Chose() && !w.textDied {
			texts = 1
		}
		if w.texts != texts {
			t.Fatalf("%d texts, want %d", w.texts, texts)
		}
	})
}

// world is a carrier, a customer and the drivers. Whatever is in flight happens
// in any order, and time passes only when nothing is.
type world struct {
	t        *rapid.T
	call     *call.Call
	rules    call.Rules
	now      time.Time
	customer string
	routes   map[string]string
	crashes  int

	inFlight []func()
	seen     map[string]bool // command ids
	dead     map[int]bool    // legs

	rings, texts, reports int
	heard                 []string
	textDied              bool // its driver died before sending it
}

func (w *world) run() {
	for range 1000 {
		if i := rapid.IntRange(0, len(w.inFlight)).Draw(w.t, "next"); i < len(w.inFlight) {
			happen := w.inFlight[i]
			w.inFlight = slices.Delete(w.inFlight, i, i+1)
			happen()
			continue
		}
		a := w.call.Step(w.now, w.rules)
		w.call = reload(w.call)
		switch a.Kind {
		case call.Forget:
			return
		case call.Wait:
			if len(w.inFlight) == 0 {
				w.now = a.Until
			}
		case call.Report:
			w.reports++
		case call.Publish:
			w.call.Done(w.now, a, call.Reply{})
		case call.Pick:
			w.soon(func() {
				w.call.Routed(w.now, a, call.Route{Name: a.Routes[0], Connection: a.Routes[0], Backup: a.Routes[0] != "primary"})
			})
		default:
			w.soon(func() { w.send(a) })
		}
	}
	w.t.Fatal("the call never ended")
}

func (w *world) soon(happen func()) { w.inFlight = append(w.inFlight, happen) }

func (w *world) crash() bool {
	if w.crashes == 0 || rapid.IntRange(0, 3).Draw(w.t, "crash") != 0 {
		return false
	}
	w.crashes--
	return true
}

func (w *world) send(a call.Action) {
	if w.crash() {
		w.textDied = w.textDied || a.Kind == call.Text
		return
	}
	if reply := w.carrier(a); !w.crash() {
		w.soon(func() { w.call.Done(w.now, a, reply) })
	}
}

func (w *world) carrier(a call.Action) call.Reply {
	kind := w.routes[a.Route]
	accepted := call.Reply{Status: call.Accepted, ControlID: fmt.Sprint("leg", a.Leg)}
	switch {
	case kind == "http 503":
		return call.Reply{Status: call.Unknown}
	case kind == "refuses connections":
		return call.Reply{Status: call.Unsent}
	case a.Kind == call.Text:
		w.texts++
	case kind == "silent", w.seen[a.CommandID]:
		return accepted
	case w.dead[a.Leg]:
		return call.Reply{Status: call.Gone}
	default:
		w.seen[a.CommandID] = true
		w.play(a, kind)
	}
	if kind == "loses responses" {
		return call.Reply{Status: call.Unknown}
	}
	return accepted
}

func (w *world) play(a call.Action, kind string) {
	emit := func(e call.Event) {
		e.Connection, e.ControlID = a.Route, fmt.Sprint("leg", a.Leg)
		for range rapid.IntRange(1, 3).Draw(w.t, "copies") {
			w.soon(func() { w.call.AddEvent(w.now, a.Leg, e) })
		}
	}
	hangUp := func(cause string, sip int) {
		w.dead[a.Leg] = true
		emit(call.Event{Cleared: &call.Cleared{Cause: cause, SIP: sip}})
	}
	gathered := func(status, key string) { emit(call.Event{Gathered: &call.Gathered{Status: status, Digits: key}}) }

	switch a.Kind {
	case call.Dial:
		emit(call.Event{Initiated: true})
		if kind == "sip 503" {
			hangUp("normal_clearing", 503)
			return
		}
		w.rings++
		switch w.customer {
		case "is busy":
			hangUp("user_busy", 486)
		case "does not answer":
			hangUp("timeout", 487)
		case "hangs up at once":
			emit(call.Event{Answered: true})
			hangUp("normal_clearing", 0)
		default:
			emit(call.Event{Answered: true})
		}
	case call.Gather:
		w.heard = append(w.heard, a.Words)
		switch w.customer {
		case "presses 1":
			gathered("valid", "1")
		case "presses 2 and hangs up":
			gathered("valid", "2")
			hangUp("normal_clearing", 200)
		case "is silent":
			gathered("timeout", "")
		default:
			gathered("call_hangup", "")
			hangUp("normal_clearing", 200)
		}
	case call.Speak:
		emit(call.Event{Spoken: true})
	case call.Hangup:
		hangUp("normal_clearing", 200)
	}
}

func TestEventsOfOtherLegsAreNotHeard(t *testing.T) {
	c, rules := testCall(), testRules()
	c.Routed(epoch, c.Step(epoch, rules), call.Route{Name: "primary", Connection: "17"})
	c.Done(epoch, c.Step(epoch, rules), call.Reply{Status: call.Accepted, ControlID: "ours"})

	for name, tc := range map[string]struct {
		leg                   int
		connection, controlID string
		heard                 bool
	}{
		"ours":               {0, "17", "ours", true},
		"another connection": {0, "18", "ours", false},
		"another leg":        {0, "17", "theirs", false},
		"no leg":             {0, "17", "", false},
		"a leg not dialled":  {1, "17", "ours", false},
		"a negative leg":     {-1, "17", "ours", false},
	} {
		event := call.Event{Connection: tc.connection, ControlID: tc.controlID, Answered: true}
		if heard := reload(c).AddEvent(epoch, tc.leg, event); heard != tc.heard {
			t.Errorf("%s: heard = %v", name, heard)
		}
	}
}
