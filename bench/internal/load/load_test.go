package load

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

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
