package demo

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
)

// These secrets are printed in the manual, so they are used only when every
// listener is on loopback.
const (
	fixedKey   = "fuseline-demo-key-0000"
	fixedToken = "fuseline-demo-token-0000"
)

// configFile also marks a data folder as the demo's own.
const configFile = "demo.yaml"

type secrets struct{ key, token, shopKey, bulkKey, webhook string }

func newSecrets(loopback bool) secrets {
	s := secrets{
		key: rand.Text(), token: rand.Text(), shopKey: rand.Text(), bulkKey: rand.Text(),
		webhook: "whsec_" + base64.StdEncoding.EncodeToString([]byte(rand.Text()+rand.Text())),
	}
	if loopback {
		s.key, s.token = fixedKey, fixedToken
	}
	return s
}

// checkListeners makes sure that each address can be had, and says whether all are loopback.
func checkListeners(o Options) (loopback bool, err error) {
	loopback = true
	for _, l := range []struct{ flag, address string }{
		{"--listen", o.Listen}, {"--admin-listen", o.AdminListen}, {"--nats-listen", o.NATSListen},
	} {
		if l.address == "" {
			return false, fmt.Errorf("%s is empty: give host:port", l.flag)
		}
		socket, err := net.Listen("tcp", l.address)
		if errors.Is(err, syscall.EADDRINUSE) {
			return false, fmt.Errorf("%s is taken: stop what is using it, or let the demo pick a free port with %s 127.0.0.1:0", l.address, l.flag)
		}
		if err != nil {
			return false, fmt.Errorf("%s: %w", l.flag, err)
		}
		defer socket.Close() // held until all are checked, so that one given twice is caught
		loopback = loopback && socket.Addr().(*net.TCPAddr).IP.IsLoopback()
	}
	return loopback, nil
}

// claimFolder refuses a folder with other data, since a real audit log would keep the
// demo's records for ever, and the demo's short retention would empty a real archive.
func claimFolder(dir string) (string, error) {
	if dir == "" {
		return os.MkdirTemp("", "fuseline-demo-")
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", fmt.Errorf("--data-dir: %w", err)
	}
	if _, err := os.Stat(filepath.Join(dir, configFile)); err == nil {
		return dir, nil
	}
	for _, store := range []string{"nats", "audit", "history"} {
		if _, err := os.Stat(filepath.Join(dir, store)); err == nil {
			return "", fmt.Errorf("--data-dir: %s holds data that the demo did not make; name another folder", dir)
		}
	}
	return dir, nil
}

// addresses are the listeners' URLs, as this machine reaches them.
type addresses struct{ api, admin, nats string }

func reachable(address string) string {
	u, err := url.Parse(address)
	if err != nil || !net.ParseIP(u.Hostname()).IsUnspecified() {
		return address
	}
	u.Host = net.JoinHostPort("127.0.0.1", u.Port())
	return u.String()
}

// maxConcurrent is each provider's max_concurrent. It is low so that a laptop can
// overload the service without running out of CPU.
const maxConcurrent = 12

// The breakers are quicker than the defaults, to fit the story into a minute.
const configTemplate = `# Written by fuseline demo at each start.
admin:
  tokens: [{name: demo, secret: %[1]s, role: operator}]
retention: {verdicts: 1h, max_verdicts: 100000, outcomes: 1h, calls: 1h, dead_letters: 1h}
breaker: {window: 10s, min_calls: 5, streak: {failures: 5, lasting: %[7]s}, cooldown: %[8]s, max_cooldown: %[9]s}
features:
  payout: {posture: closed, hold_for: 10m, audit: all}
tenants:
  demo:
    call_countries: [US]
    keys: [{secret: %[2]s, classes: [p1, p0, p2, p3]}]
    webhooks: [{name: main, url: %[5]q, secret: %[6]q, retry: [1s, 2s]}]
  shop:
    keys: [{secret: %[3]s, classes: [p1, p0, p2]}]
  bulk:
    rate: 0
    keys: [{secret: %[4]s, classes: [p3]}]
`

func (d *demo) configYAML() string {
	s, url := d.secrets, d.simulators.url
	providers := strings.ReplaceAll(sim.ProvidersYAML(url), "    weight:", fmt.Sprintf("    max_concurrent: %d\n    weight:", maxConcurrent))
	return fmt.Sprintf(configTemplate, s.token, s.key, s.shopKey, s.bulkKey, url+webhookPath, s.webhook, 2*d.beat, 12*d.beat, 30*d.beat) +
		providers + telnyx.VoiceYAML(url)
}

func (d *demo) consoleLink() string { return d.addresses.admin + "/#token=" + d.secrets.token }

const welcomeTemplate = `Fuseline is running against simulated carriers. No real one is called.

Console  %[1]s
Status   %[2]s/status

Ask about a number from another terminal, over HTTP or NATS:

  curl -s %[2]s/v1/verifications -H 'Authorization: Bearer %[4]s' -d '{"phone": "+44 7400 123456"}'

  nats -s %[3]s request fuseline.verify -H 'Authorization: Bearer %[4]s' '{"phone": "+44 7400 123456"}'

Any number that ends in %[5]s, such as +44 7400 %[5]s, has just had its SIM swapped.
For the operator commands, such as fuseline status:

  export FUSELINE_ADMIN_URL=%[6]s FUSELINE_ADMIN_TOKEN=%[7]s
`

func (d *demo) welcome() string {
	login := strings.Replace(d.addresses.nats, "://", "://demo:"+d.secrets.key+"@", 1)
	return fmt.Sprintf(welcomeTemplate, d.consoleLink(), shellWord(d.addresses.api), shellWord(login), d.secrets.key, sim.EndSwapped, shellWord(d.addresses.admin), d.secrets.token)
}

// shellWord quotes a URL with an IPv6 address, which a shell would take for a pattern.
func shellWord(url string) string {
	if strings.Contains(url, "[") {
		return "'" + url + "'"
	}
	return url
}
