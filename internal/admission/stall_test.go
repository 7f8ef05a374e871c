package admission

import (
	"bytes"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/lanes"
)

func TestThe503sOfAStallAreLoggedOnce(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		var logged bytes.Buffer
		b, cfg, log := bustest.NewServer(t).Connect(), configWith(t, "", ""), slog.New(slog.NewTextHandler(&logged, nil))
		live := config.NewLive(cfg)
		c := NewController(Deps{Bus: b, Config: live, Log: log, Metrics: prometheus.NewRegistry(), Fleet: NewFleet(b.Conn, live, log), Breakers: openBreakers{}})
		r := request(cfg, lanes.P1)
		for range 10 {
			_, _ = c.Admit(r)
		}
		time.Sleep(4 * cfg.Admission.SLO) // there is room for them, and none starts
		for range 2 {
			if _, problem := fill(t, ingest{Controller: c}, r); problem.Status != http.StatusServiceUnavailable {
				t.Fatalf("the refusal is %v", problem)
			}
			c.summarise()
			c.summarise() // a moment with no refusal does not end it
		}
		time.Sleep(episodeGap)
		c.summarise()
		c.summarise()
		lines := strings.Split(strings.TrimSpace(logged.String()), "\n")
		if len(lines) != 2 || !strings.Contains(lines[0], "level=WARN") || !strings.HasSuffix(lines[1], "refused=2") {
			t.Errorf("the log has:\n%s", &logged)
		}
	})
}
