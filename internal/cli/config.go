package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"

	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/program"
)

type checkConfigCmd struct {
	Files []string `arg:"" optional:"" name:"file" default:"fuseline.yaml" help:"The configs to check (fuseline.yaml). - is standard input."`
}

func (c *checkConfigCmd) Run(s *program.Stdio) error {
	var faults []error
	for _, file := range c.Files {
		cfg, err := readConfig(file, s.Stdin)
		if wrong, ok := errors.AsType[*config.Error](err); ok {
			fmt.Fprintln(s.Stderr, wrong)
			err = fmt.Errorf("%s has %s", file, countOf(len(wrong.Faults), "fault"))
		}
		if err != nil {
			faults = append(faults, err)
			continue
		}
		for _, warning := range cfg.Warnings {
			fmt.Fprintf(s.Stderr, "%s: warning: %s\n", file, warning)
		}
		fmt.Fprintf(s.Stdout, "%s is valid: %s, %s and %s.\n", file,
			countOf(len(cfg.Providers), "provider"), countOf(len(cfg.Features), "feature"), countOf(len(cfg.Tenants), "tenant"))
	}
	if faults != nil {
		return program.UsageError(errors.Join(faults...))
	}
	return nil
}

func readConfig(file string, stdin io.Reader) (*config.Config, error) {
	if file != "-" {
		return config.Load(file, vendors.Types())
	}
	text, err := io.ReadAll(stdin)
	if err != nil {
		return nil, err
	}
	return config.Parse(text, ".", vendors.Types())
}

type natsConfigCmd struct {
	Config string `default:"fuseline.yaml" placeholder:"FILE" help:"The config file (${default})."`
	Out    string `placeholder:"FILE" help:"Replace this file, readable only by its owner, instead of printing."`
}

const natsConfigHeader = `# Fuseline's accounts. Include this file in the config of every NATS server, with
# JetStream on. It holds passwords. After adding a tenant, reload each server
# twice: a new account's imports work only from the second reload.
`

func (c *natsConfigCmd) Run(s *program.Stdio) error {
	cfg, err := readConfig(c.Config, s.Stdin)
	if err != nil {
		return program.UsageError(err)
	}
	password := cfg.NATS.Password
	if password == "" {
		password = config.Secret(rand.Text())
		fmt.Fprintf(s.Stderr, "The config has no nats.password, so the user %s got a random one, which will differ next time.\n"+
			"Copy it from the output into nats.password.\n", config.ServiceUser)
	}
	text := natsConfigHeader + broker.Accounts(cfg, password)
	if c.Out == "" {
		_, err = io.WriteString(s.Stdout, text)
		return err
	}
	return writePrivate(c.Out, text)
}
