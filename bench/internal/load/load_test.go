package load

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/lanes"
)

const verdict = `{"signals":[{"source":"live","latency_ms":7},{"source":"live","latency_ms":31},{"source":"live","latency_ms":9}]}`

func TestTheLoopIsOpen(t *testing.T) {
	const burst = 2 * warmConns
	arrived, everyone := make(chan struct{}, burst), make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.Header.Get("Authorization"), Key("acme", lanes.P3)) {
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		arrived <- struct{}{}
		<-everyone // a generator that waits for answers would never get one
		_, _ = io.WriteString(w, verdict)
	}))
	defer server.Close()
	go func() {
		for range burst {
			<-arrived
		}
		close(everyone)
	}()
	g := Generator{Transport: HTTP, Address: server.Listener.Addr().String(), MaxLag: time.Minute}
	phase := Phase{For: time.Millisecond, Flows: []Flow{{Tenant: "acme", Class: lanes.P1, Burst: burst}, {Tenant: "acme", Class: lanes.P3, Burst: burst}}}
	result, err := g.Run(t.Context(), phase)
	if err != nil {
		t.Fatal(err)
	}
	if s := result.Phase(0).Stats(); s.Admitted != burst || s.Shed != 0.5 || s.Whole != 1 || s.P99-s.OwnP99 != 31*time.Millisecond {
		t.Errorf("stats = %+v", s)
	}

	g.MaxLag, phase.Flows = 0, phase.Flows[1:]
	if _, err := g.Run(t.Context(), phase); !errors.Is(err, ErrShort) {
		t.Errorf("with every request late, err = %v", err)
	}
}

func TestNumbersAreDistinctAndFollowZipf(t *testing.T) {
	const draws = 5000
	numbers, seen, byCountry := NewNumbers(), map[string]bool{}, map[string]int{}
	for range draws {
		text, err := numbers.Next()
		number, problem := phone.Parse(text, "")
		if err != nil || problem != nil || seen[number.E164] {
			t.Fatalf("%s is repeated or not valid: %v, %v", text, err, problem)
		}
		seen[number.E164] = true
		byCountry[number.Country]++
	}
	// The first has 23.4% of the mix and the tenth 2.3%.
	if first, tenth := byCountry[Countries[0]], byCountry[Countries[9]]; len(byCountry) != 40 || first < 1050 || first > 1290 || tenth < 75 || tenth > 160 {
		t.Errorf("the countries have %v", byCountry)
	}
}

func TestTheHighestRevisionWinsInAnyOrder(t *testing.T) {
	tracker := &Tracker{histories: map[string]History{}}
	for _, body := range []string{
		`{"phone": "+1", "revision": 2, "decision": "deny"}`, `{"phone": "+1", "revision": 1, "decision": "allow"}`, `{"status": 504}`,
	} {
		tracker.hear([]byte(body))
	}
	if got := tracker.Of("+1").Highest; got.Decision != "deny" || len(tracker.histories) != 1 {
		t.Errorf("the histories are %+v", tracker.histories)
	}
}

func TestAFailureCountsAgainstTheP99(t *testing.T) {
	result := schedule([]Phase{{For: time.Second, Flows: []Flow{{Burst: 100}}}})
	for i := range result.records {
		result.records[i].outcome, result.records[i].latency = whole, time.Millisecond
	}
	result.records[0].outcome, result.records[1].outcome = failed, unanswered
	if s := result.Phase(0).Stats(); s.P99 != Never || s.Inside != 0.98 || s.Goodput != 98 {
		t.Errorf("stats = %+v", s)
	}
}
