package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
)

type simCmd struct {
	Listen           string  `default:"127.0.0.1:8090" help:"The address of every simulated API, and of the controls, which need no authentication."`
	Config           string  `placeholder:"FILE" help:"Also accept the credentials of this config's providers."`
	AnyCredentials   bool    `help:"Accept any provider credentials that have the vendor's form."`
	Preset           string  `placeholder:"NAME" help:"Start with these latencies. The preset slow has medians of 300 to 800 ms, and a long tail."`
	Sigma            float64 `default:"0.6" help:"The spread of the preset's lognormal latency."`
	TelnyxWebhookURL string  `name:"telnyx-webhook-url" default:"http://127.0.0.1:8080/v1/carrier-events/telnyx" help:"Where call events go when a dial names no address."`
}

const simGuide = `The simulator is listening on %s. Standard output has config sections that use it.

Numbers that end in %s were swapped an hour ago; most others, such as +447400123456, are clean.
Providers: twilio, vonage, legacy, hlr, camara. docs/providers.md lists every number and behaviour.

%s
Voice routes have their controls under /sim/telnyx/; see docs/voice.md.
`

func (c *simCmd) Run(ctx context.Context, s *program.Stdio) error {
	options := sim.Options{AnyCredentials: c.AnyCredentials}
	if c.Config != "" {
		cfg, err := config.Load(c.Config, vendors.Types())
		if err != nil {
			return program.UsageError(err)
		}
		options.Accounts = simAccounts(cfg)
	}
	carriers := sim.New(options)
	defer carriers.Close()
	if c.Preset != "" {
		if err := carriers.SetPreset(c.Preset, c.Sigma); err != nil {
			return program.UsageError(err)
		}
	}
	calls := telnyx.New(telnyx.Options{WebhookURL: c.TelnyxWebhookURL})
	defer calls.Close()
	for _, pattern := range telnyx.Patterns {
		carriers.Mount(pattern, calls)
	}

	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	url := simURL(listener.Addr().(*net.TCPAddr))
	fmt.Fprint(s.Stdout, sim.ProvidersYAML(url), telnyx.VoiceYAML(url))
	fmt.Fprintf(s.Stderr, simGuide, url, sim.EndSwapped, sim.Controls)

	server := &http.Server{Handler: carriers, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// simURL is the listener's URL, with loopback in place of an address such as 0.0.0.0.
func simURL(address *net.TCPAddr) string {
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port))
}

// simAccounts lists the credentials of every provider and country.
func simAccounts(cfg *config.Config) []sim.Account {
	var accounts []sim.Account
	add := func(c config.Credentials) {
		account := sim.Account{ID: cmp.Or(c.ApplicationID, c.ClientID, c.Key.Reveal()), Secret: c.Secret.Reveal()}
		if key, err := c.PrivateKey.Signer(); err == nil {
			account.PublicKey = key.Public()
		}
		accounts = append(accounts, account)
	}
	for _, p := range cfg.Providers {
		add(p.Credentials)
		for country := range p.Countries {
			add(p.SiteFor(country).Credentials)
		}
	}
	return accounts
}
