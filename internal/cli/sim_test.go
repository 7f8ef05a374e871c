package cli

import (
	"context"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/carriertest"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/program"
)

const simTenants = "tenants: {acme: {keys: [{secret: a-key-for-the-simulator-tests-0123456789}]}}\n"

// startSim runs the command until the test ends, and loads the config that it prints.
func startSim(t *testing.T, args ...string) *config.Config {
	t.Helper()
	ctx, stop := context.WithCancel(context.Background())
	var stdout strings.Builder
	guide, stderr := io.Pipe()
	exited := make(chan int, 1)
	go func() {
		exited <- Program.Run(ctx, append([]string{"sim", "--listen=127.0.0.1:0"}, args...), &program.Stdio{Stdout: &stdout, Stderr: stderr})
	}()
	t.Cleanup(func() {
		stop()
		if code := <-exited; code != 0 {
			t.Errorf("exit code %d", code)
		}
	})
	said := make([]byte, 4096)
	n, _ := guide.Read(said)
	guide.Close()
	if !strings.Contains(string(said[:n]), "/sim/providers/PROVIDER") {
		t.Fatalf("the command said: %s", said[:n])
	}
	cfg, err := config.Parse([]byte(stdout.String()+simTenants), t.TempDir(), vendors.Types())
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func expectSimulated(t *testing.T, p *config.Provider, site *config.Site, want carrier.Class) {
	t.Helper()
	adapter, err := vendors.New(p, site)
	if err != nil {
		t.Fatal(err)
	}
	if r := adapter.Lookup(t.Context(), carriertest.Query); r.Class != want {
		t.Errorf("%s gave %+v, want %s", p.Name, r, want)
	}
}

func TestSimPrintsAWorkingConfig(t *testing.T) {
	cfg := startSim(t)
	for _, name := range []string{"twilio", "vonage", "hlr"} {
		p := cfg.Providers[name]
		expectSimulated(t, p, &p.Site, carrier.Answered)
	}
	resp, err := http.Get(cfg.Voice.Routes[0].BaseURL + "/sim/telnyx/log")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		t.Errorf("the voice simulator answered %s", resp.Status)
	}
}

func TestSimStartsWithAPreset(t *testing.T) {
	for flags, want := range map[string]string{"--preset=slow": "0.6", "--preset=slow --sigma=1": "1"} {
		resp, err := http.Get(startSim(t, strings.Fields(flags)...).Providers["hlr"].BaseURL + "/sim/providers")
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if err != nil || !strings.Contains(string(body), `"vonage":{"*":{"sigma":`+want+`,"latency":"800ms"}}`) {
			t.Errorf("%s gave %s (%v)", flags, body, err)
		}
	}
	if code := Program.Run(t.Context(), []string{"sim", "--listen=127.0.0.1:0", "--preset=slo"}, &program.Stdio{Stdout: io.Discard, Stderr: io.Discard}); code != 2 {
		t.Errorf("an unknown preset exited with %d", code)
	}
}

func TestSimTakesAConfigsCredentials(t *testing.T) {
	file := filepath.Join(t.TempDir(), "fuseline.yaml")
	if err := os.WriteFile(file, []byte(simTenants+`
providers:
  one:
    type: hlr_lookups
    credentials: {key: mine, secret: sesame}
    weight: 1
    countries: {GB: {credentials: {key: british, secret: barley}}}
  two: {type: vonage_identity_insights, weight: 1, credentials: {application_id: mine, private_key: `+strconv.Quote(carriertest.RSAKey())+`}}
`), 0o600); err != nil {
		t.Fatal(err)
	}
	own, err := config.Load(file, vendors.Types())
	if err != nil {
		t.Fatal(err)
	}
	for flag, want := range map[string]carrier.Class{
		"--config=" + file: carrier.Answered, "--any-credentials": carrier.Answered, "--any-credentials=false": carrier.Account,
	} {
		url := startSim(t, flag).Providers["hlr"].BaseURL
		for _, p := range own.Providers {
			for _, country := range []string{"GB", "DE"} {
				site := *p.SiteFor(country)
				site.BaseURL = url
				expectSimulated(t, p, &site, want)
			}
		}
	}
}
