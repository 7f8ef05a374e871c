//go:build linux && fleet

package fleettest

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/test/testbed"
)

const (
	tenant        = "acme"
	tenantKey     = "acme-key-of-the-test"
	limitedKey    = "limited-key-of-the-test"
	limitedRate   = 20
	newcomerKey   = "newcomer-key-of-the-test"
	operatorToken = "operator-token-of-the-test"
	natsPassword  = "nats-password-of-the-test"
)

// fleetConfig leaves every rule at its default. Webhooks get one retry, so that dead letters come soon.
const fleetConfig = `
admin: {tokens: [{name: test, role: operator, secret: ` + operatorToken + `}]}
nats: {replicas: 3, password: ` + natsPassword + `}
alerts: [{type: webhook, name: pager, url: "%[1]s` + alertsPath + `"}]
tenants:
  limited: {rate: %[2]d, keys: [{secret: ` + limitedKey + `}]}
  acme:
    keys: [{secret: ` + tenantKey + `, classes: [p1, p0, p2, p3]%[3]s}]
    webhooks: &webhooks [{name: ledger, url: %[1]q, secret: whsec_testtesttesttesttesttesttesttest, retry: [100ms]}]
`

// In a short run breakers are quick, so that each fault meets some of their
// transitions. The SLO is loose, since a dozen processes share the machine.
const shortConfig = `
admission: {slo: 1s}
breaker: {window: 6s, streak: {failures: 5, lasting: 2s}, cooldown: 500ms, max_cooldown: 1s}
`

const (
	newcomerTenant   = "  newcomer%[1]d: {keys: [{secret: " + newcomerKey + "-%[1]d, history: true}], webhooks: *webhooks}\n"
	newcomerProvider = `  operator%d:
    type: camara_sim_swap
    base_url: ${SIM_URL}
    credentials: {token_url: "${SIM_URL}` + sim.TokenPath + `", client_id: ` + sim.ClientID + `, secret: ` + sim.Secret + `}
    weight: 0.05
`
)

func (f *fleet) writeConfig() {
	history := ", history: true"
	if f.source != testbed.WorkingTree {
		history = "" // the first release does not know the key
	}
	text, providers := fmt.Sprintf(fleetConfig, f.receiverURL, limitedRate, history), sim.ProvidersYAML("${SIM_URL}")
	if f.newcomer > 0 {
		text += fmt.Sprintf(newcomerTenant, f.newcomer)
		providers += fmt.Sprintf(newcomerProvider, f.newcomer)
	}
	if !slowCarriers() {
		text += shortConfig
		providers = strings.ReplaceAll(providers, "    weight:", "    timeout: 2s\n    weight:")
	}
	writeFile(f.t, f.path("fuseline.yaml"), text+providers)
}

func (f *fleet) writeAccounts() {
	if err := os.MkdirAll(f.path("accounts"), 0o700); err != nil {
		f.t.Fatal(err)
	}
	writeFile(f.t, f.path("accounts/accounts.conf"), f.cli("nats-config", "--config", f.path("fuseline.yaml")))
}

// reload returns once each role has taken up the file, which must have changed.
func (f *fleet) reload(roles ...*process) {
	for _, p := range roles {
		before := f.configHash(p)
		p.signal(syscall.SIGHUP)
		await(f.t, p.name+" to reload", func() error {
			if f.configHash(p) == before {
				return errors.New("it has the old config")
			}
			return nil
		})
	}
}

func (f *fleet) configHash(p *process) (hash string) {
	await(f.t, "the metrics of "+p.name, func() error {
		metrics, err := get("http://"+p.host+adminPort+"/metrics", "")
		_, hash, _ = strings.Cut(metrics, "\nfuseline_config_hash ")
		hash, _, _ = strings.Cut(hash, "\n")
		return err
	})
	return hash
}
