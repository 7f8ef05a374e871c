package auditor

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/internal/records"
)

const (
	operatorToken = "operator-token-0123456789"
	viewerToken   = "viewer-token-0123456789"
	testConfig    = `
admin:
  tokens:
    - {name: oncall, secret: ` + operatorToken + `, role: operator}
    - {name: wall, secret: ` + viewerToken + `, role: viewer}
providers:
  hlr: {type: hlr_lookups, base_url: "http://127.0.0.1:1", credentials: {key: k, secret: s}, weight: 1}
tenants:
  acme: {keys: [{secret: tenant-key-0123456789}]}
`
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fleet is a NATS server and a process that records events on it.
type fleet struct {
	t      testing.TB
	server *bustest.Server
	bus    *bus.Bus
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	t.Parallel()
	return (&fleet{t: t}).rebuilt()
}

// rebuilt is the fleet on a new, empty server.
func (f *fleet) rebuilt() *fleet {
	server := bustest.NewServer(f.t)
	return &fleet{t: f.t, server: server, bus: server.Connect()}
}

// record stores the events numbered from first up to end.
func (f *fleet) record(first, end int) {
	f.t.Helper()
	for n := first; n < end; n++ {
		check(f.t, f.bus.Record(f.t.Context(), "event-"+strconv.Itoa(n), "test.event", time.Now(), struct {
			N int `json:"n"`
		}{n}))
	}
}

func (f *fleet) recreateStream() {
	f.t.Helper()
	check(f.t, f.bus.JS.DeleteStream(f.t.Context(), bus.StreamRecords))
	check(f.t, f.bus.Setup(f.t.Context(), bus.Limits{Replicas: 1}))
}

type running struct {
	*Auditor
	t    testing.TB
	stop func()
}

func (f *fleet) start(dataDir string, tweaks ...func(*Auditor)) running {
	f.t.Helper()
	a := f.auditor(dataDir)
	for _, tweak := range tweaks {
		tweak(a)
	}
	check(f.t, a.Open(f.t.Context()))
	return running{a, f.t, bustest.Run(f.t, a.Run)}
}

func (f *fleet) auditor(dataDir string) *Auditor {
	f.t.Helper()
	cfg, err := config.Parse([]byte(testConfig), ".", configtest.Types())
	check(f.t, err)
	log := slog.New(slog.NewTextHandler(f.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	return New(Deps{
		Bus: f.server.Connect(), Config: config.NewLive(cfg), Log: log, Metrics: prometheus.NewRegistry(), DataDir: dataDir,
		ReportGap: func(context.Context, string, *records.Gap, time.Time) error { return nil },
	})
}

// story verifies the whole log and tells it briefly: "0 1 stream_truncated:2 4".
func (r running) story() string {
	r.t.Helper()
	var export bytes.Buffer
	check(r.t, r.log.Export(&export, audit.Range{}))
	lines := slices.Collect(strings.Lines(export.String()))
	_, err := audit.Verify(&export, r.log.Key(), nil)
	check(r.t, err)
	var words []string
	for _, line := range lines[:len(lines)-1] {
		var record struct {
			N int
			records.Gap
		}
		check(r.t, json.Unmarshal([]byte(line), &record))
		switch {
		case record.Missing > 0:
			words = append(words, fmt.Sprintf("%s:%d", record.Cause, record.Missing))
		case record.Cause != "":
			words = append(words, record.Cause)
		default:
			words = append(words, strconv.Itoa(record.N))
		}
	}
	return strings.Join(words, " ")
}

// tells waits until the auditor is ready and up to date, and checks its story.
func (r running) tells(want string) {
	r.t.Helper()
	bustest.Eventually(r.t, "the auditor to catch up", func() bool {
		return r.Ready() == nil && r.follower.CatchUp(r.t.Context(), time.Second)
	})
	if got := r.story(); got != want {
		r.t.Fatalf("the log is %q, want %q", got, want)
	}
}

func (r running) halts(why string) {
	r.t.Helper()
	bustest.Eventually(r.t, "unreadiness with "+why, func() bool {
		err := r.Ready()
		return err != nil && strings.Contains(err.Error(), why)
	})
}

// restored is a data folder made from a backup of the log as it is now.
func (r running) restored() string {
	r.t.Helper()
	var backup bytes.Buffer
	check(r.t, r.log.Backup(&backup))
	dataDir := r.t.TempDir()
	_, err := audit.Restore(&backup, Folder(dataDir), r.Log)
	check(r.t, err)
	return dataDir
}
