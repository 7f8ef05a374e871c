package load

import (
	"bufio"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/lanes"
)

const verdict = `{"signals":[{"source":"live"},{"source":"live"},{"source":"live"}]}`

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
	g := Generator{Transport: HTTP, Address: server.Listener.Addr().String(), MaxLag: time.Minute, Numbers: NewNumbers()}
	phase := Phase{For: time.Millisecond, Flows: []Flow{{Tenant: "acme", Class: lanes.P1, Burst: burst}, {Tenant: "acme", Class: lanes.P3, Burst: burst}}}
	result, err := g.Run(t.Context(), phase)
	if err != nil {
		t.Fatal(err)
	}
	if s := result.Phase(0).Stats(); s.Admitted != burst || s.Shed != 0.5 || s.Whole != 1 {
		t.Errorf("stats = %+v", s)
	}

	g.MaxLag, phase.Flows = 0, phase.Flows[1:]
	if _, err := g.Run(t.Context(), phase); !errors.Is(err, ErrShort) {
		t.Errorf("with every request late, err = %v", err)
	}
}

func TestLaterLoadRepeatsNoNumberOfEarlierLoad(t *testing.T) {
	var mu sync.Mutex
	seen := map[string]bool{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if err == nil && seen[string(body)] {
			t.Errorf("%s was sent twice", body)
		}
		seen[string(body)] = true
		_, _ = io.WriteString(w, verdict)
	}))
	defer server.Close()
	g := Generator{Transport: HTTP, Address: server.Listener.Addr().String(), MaxLag: time.Minute, Numbers: NewNumbers()}
	flow := Flow{Tenant: "acme", Class: lanes.P1, Burst: 8}
	for range 2 {
		if _, err := g.Peak(t.Context(), flow, 4, 10*time.Millisecond); err != nil {
			t.Fatal(err)
		}
		if result, err := g.Run(t.Context(), Phase{For: time.Millisecond, Flows: []Flow{flow}}); err != nil || result.All().Stats().Whole != 1 {
			t.Fatalf("not every request was answered: %v", err)
		}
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

func TestEveryCountrysNumbersAreValid(t *testing.T) {
	for _, country := range Countries {
		for n := Number(0); n < perCountry; n += 499 {
			text := (firstNumber(country) + n).String()
			if number, problem := phone.Parse(text, ""); problem != nil || number.Country != country {
				t.Fatalf("%s is not a number of %s: %v", text, country, problem)
			}
		}
	}
}

func TestResponsesFollowOneAnother(t *testing.T) {
	reader := bufio.NewReader(strings.NewReader("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n" +
		"HTTP/1.1 429 Too Many Requests\r\nContent-Length: 2\r\nRetry-After: 1\r\n\r\nno" + "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut"))
	for _, want := range []struct {
		status int
		body   string
	}{{200, "abc"}, {429, "no"}} {
		if status, body, err := readResponse(reader, nil); status != want.status || string(body) != want.body || err != nil {
			t.Errorf("got %d, %q and %v, want %v", status, body, err, want)
		}
	}
	if _, _, err := readResponse(reader, nil); err == nil {
		t.Error("an answer that was cut short was read")
	}
}

func TestASlowProviderIsNotTheServicesFault(t *testing.T) {
	result := schedule([]Phase{{For: time.Second, Flows: []Flow{{Burst: 4}}}}, NewNumbers())
	for i, outcome := range []outcome{whole, whole, thin, thin} {
		result.records[i].outcome, result.records[i].latency = outcome, 50*time.Millisecond
	}
	result.SetWaits(func(number Number, _, _ time.Time) (time.Duration, bool) {
		return 30 * time.Millisecond, number == result.records[3].number
	})
	if s := result.All().Stats(); s.Whole != 0.5 || s.Lost != 0.25 || s.OwnP99 != 20*time.Millisecond {
		t.Errorf("stats = %+v", s)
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
	result := schedule([]Phase{{For: time.Second, Flows: []Flow{{Burst: 100}}}}, NewNumbers())
	for i := range result.records {
		result.records[i].outcome, result.records[i].latency = whole, time.Millisecond
	}
	result.records[0].outcome, result.records[1].outcome = failed, unanswered
	if s := result.Phase(0).Stats(); s.P99 != Never || s.Inside != 0.98 || s.Goodput != 98 {
		t.Errorf("stats = %+v", s)
	}
}
