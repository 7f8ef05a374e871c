package rig

import (
	"fmt"
	"strings"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/lanes"
)

// OperatorCountry is the only one that a Setup's operator is asked about.
const OperatorCountry = "ES"

// Setup says what to start. Settings that it leaves out keep Fuseline's defaults.
type Setup struct {
	Service   string // Fuseline if empty
	Seats     int    // for each provider
	Providers Behaviour

	SyncAlways   bool
	Priced       bool // at ExamplePrices
	MaxVerdicts  int
	Archive      string // a folder of FillArchive, whose verdicts `serve` starts with
	TenantYAML   string // more lines of Tenant's section, indented by 4
	VonageYAML   string // one more setting of that provider
	OperatorYAML string // if set, adds a CAMARA operator as a fourth provider, with this setting
	YAML         string // more sections at the top level

	// With Fusers, the roles are separate processes on a cluster of NATSNodes,
	// each holding a replica.
	Fusers, NATSNodes int
	// NATSDelay is added each way between those roles and NATS.
	NATSDelay time.Duration
}

func (r *Rig) configText(s Setup) string {
	text := sim.ProvidersYAML("http://" + r.sim)
	if s.Priced {
		text = withExamplePrices(text)
	}
	if s.Seats > 0 {
		text = strings.ReplaceAll(text, "    weight:", fmt.Sprintf("    max_concurrent: %d\n    weight:", s.Seats))
	}
	text = strings.Replace(text, "  vonage:\n", "  vonage:\n    "+s.VonageYAML+"\n", 1)
	if s.OperatorYAML != "" {
		text += fmt.Sprintf(`  operator:
    type: camara_sim_swap
    base_url: http://%[1]s
    credentials: {token_url: "http://%[1]s%[2]s", client_id: %[3]s, secret: %[4]s}
    packages: [check]
    countries: {%[5]s: {weight: 0.35}}
    %[6]s
`, r.sim, sim.TokenPath, sim.ClientID, sim.Secret, OperatorCountry, s.OperatorYAML)
	}
	sync := config.SyncInterval
	if s.SyncAlways {
		sync = config.SyncAlways
	}
	text += fmt.Sprintf("nats: {password: %s, sync: %s, replicas: %d}\n", servicePassword, sync, max(1, s.NATSNodes))
	text += fmt.Sprintf("admin: {tokens: [{name: bench, secret: %s, role: operator}]}\n", adminToken)
	if s.MaxVerdicts > 0 {
		text += fmt.Sprintf("retention: {max_verdicts: %d}\n", s.MaxVerdicts)
	}
	if s.Archive != "" { // it may have been filled long ago
		text += "retention: {verdicts: 365d}\n"
	}
	text += s.YAML + "\ntenants:\n"
	for _, tenant := range []string{Tenant, Other} {
		// The bucket is checked on every request, and never empty.
		text += fmt.Sprintf("  %s:\n    rate: 1000000\n    nats_password: %s\n    keys:\n", tenant, load.NATSPassword)
		for class := range lanes.Class(lanes.Classes) {
			text += fmt.Sprintf("      - {secret: %s, classes: [%s], history: true}\n", load.Key(tenant, class), class)
		}
		if tenant == Tenant {
			text += s.TenantYAML + "\n"
		}
	}
	return text
}
