package console

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/admission"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
)

// The states of a Status.
const (
	stateOK       = "ok"
	stateDegraded = "degraded" // too few were inside the SLO, or P0 was shed
	stateIdle     = "idle"     // no caller waited for a verdict
	stateUnknown  = "unknown"  // no ingest is reporting
)

// Status is the public page. It names no tenant or provider, and counts no requests.
type Status struct {
	// State is ok, degraded, idle or unknown.
	State         string    `json:"state"`
	AsOf          time.Time `json:"as_of"`
	WindowSeconds float64   `json:"window_seconds"`
	SLOMS         float64   `json:"slo_ms"`
	// The figures are null where there was nothing to measure. The shares are from 0 to 1.
	P99MS       *float64 `json:"p99_ms"`
	OwnP99MS    *float64 `json:"own_p99_ms"`
	InsideSLO   *float64 `json:"inside_slo"`
	P0ShedShare *float64 `json:"p0_shed_share"`
}

// OverSLO says whether callers waited longer than the SLO, whoever was slow.
func (s Status) OverSLO() bool { return s.P99MS != nil && *s.P99MS > s.SLOMS }

func statusOf(s admission.Stats, now time.Time) Status {
	status := Status{State: stateUnknown, AsOf: now.UTC().Truncate(time.Second), WindowSeconds: s.WindowSeconds, SLOMS: s.SLOMS}
	if s.Ingests == 0 {
		return status
	}
	status.State, status.P0ShedShare = stateIdle, &s.Classes[lanes.P0].ShedShare
	if s.Finished > 0 {
		status.State, status.P99MS, status.OwnP99MS, status.InsideSLO = stateOK, &s.P99MS, &s.OwnP99MS, &s.InsideSLO
	}
	if s.InsideSLO < admission.SLOTarget || *status.P0ShedShare > 0 {
		status.State = stateDegraded
	}
	return status
}

var (
	//go:embed status.html
	statusHTML string
	//go:embed web/base.css
	baseCSS string

	statusPage = template.Must(template.New("status").Funcs(template.FuncMap{
		"style": func() template.CSS { return template.CSS(baseCSS) },
		"ms":    figure(func(ms float64) string { return strconv.FormatFloat(ms, 'f', 0, 64) + " ms" }),
		// Each share is rounded towards its bad end, so that 99.99% never shows as 100%.
		"floor": figure(func(share float64) string { return percent(math.Floor(share*1000 + 1e-9)) }),
		"ceil":  figure(func(share float64) string { return percent(math.Ceil(share*1000 - 1e-9)) }),
	}).Parse(statusHTML))
)

func percent(thousandths float64) string {
	return strconv.FormatFloat(math.Abs(thousandths)/10, 'f', -1, 64) + "%"
}

func figure(format func(float64) string) func(*float64) string {
	return func(value *float64) string {
		if value == nil {
			return "no data"
		}
		return format(*value)
	}
}

// StatusHandler serves GET /status: JSON to a caller that asks for it, and otherwise HTML.
func StatusHandler(stats func() admission.Stats) http.HandlerFunc {
	hash := sha256.Sum256([]byte(baseCSS))
	policy := "default-src 'none'; style-src 'sha256-" + base64.StdEncoding.EncodeToString(hash[:]) + "'; img-src data:; base-uri 'none'; form-action 'none'"

	// The page needs no key and a snapshot is costly, so one is taken at most once a second.
	var mu sync.Mutex
	var latest Status
	current := func() Status {
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); now.Unix() != latest.AsOf.Unix() {
			latest = statusOf(stats(), now)
		}
		return latest
	}
	return func(w http.ResponseWriter, r *http.Request) {
		setSecurityHeaders(w, policy)
		w.Header().Set("Vary", "Accept")
		accept := r.Header.Get("Accept")
		if r.URL.Query().Get("format") == "json" || strings.Contains(accept, "application/json") && !strings.Contains(accept, "text/html") {
			wire.WriteJSON(w, http.StatusOK, current())
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = statusPage.Execute(w, current()) // it fails only if the caller has gone
	}
}
