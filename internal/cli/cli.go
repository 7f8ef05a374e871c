// Package cli has the commands of the fuseline binary, a file for each command
// or group. What it shares with the other binaries is in package program.
package cli

import (
	"github.com/fuseline/fuseline/internal/program"
)

// Program is the fuseline binary.
var Program = program.Program{
	Name:        "fuseline",
	Description: "Answers whether a phone number can be trusted, through carrier outages and floods.",
	Grammar:     func() any { return &commands{} },
}

// commands are listed by --help in this order, within their groups.
type commands struct {
	program.VersionFlag

	Demo        demoCmd        `cmd:"" group:"Run" help:"Run everything with simulated carriers, and tell the story of an outage."`
	Serve       serveCmd       `cmd:"" group:"Run" help:"Run every role in one process."`
	Sim         simCmd         `cmd:"" group:"Run" help:"Run the carrier simulator alone."`
	Init        initCmd        `cmd:"" group:"Configure" help:"Write a commented config with fresh secrets."`
	Secret      secretCmd      `cmd:"" group:"Configure" help:"Print a new secret for a key or a token, and its hash for the config."`
	CheckConfig checkConfigCmd `cmd:"" name:"check-config" group:"Configure" help:"Check a config offline, and list every fault with its line."`
	NATSConfig  natsConfigCmd  `cmd:"" name:"nats-config" group:"Configure" help:"Print the accounts that an external NATS server needs for a config."`
	Providers   providersCmd   `cmd:"" group:"Configure" help:"Try the providers of a config with one real, billed call each."`
	Probe       probeCmd       `cmd:"" group:"Operate" help:"Exit 0 if a URL answers 200: a health check for images without curl."`
	Verify      verifyCmd      `cmd:"" group:"Ask" help:"Ask a running service about one number, or about a file of them."`
	Status      statusCmd      `cmd:"" group:"Operate" help:"Show latency, shedding and the breakers that are not closed."`
	Breaker     breakerCmd     `cmd:"" group:"Operate" help:"List the breakers; force one open, release it, reset it or drill it."`
	Replay      replayCmd      `cmd:"" group:"Operate" help:"Show what another config's breakers would have done with the recorded calls."`
	Backtest    backtestCmd    `cmd:"" group:"Operate" help:"Show what another config would have decided and paid, with the stored answers."`
	Holds       holdsCmd       `cmd:"" group:"Operate" help:"List held verdicts; show, recheck or settle one."`
	History     historyCmd     `cmd:"" group:"Operate" help:"Find the verdicts of a number, an account or an id."`
	Erase       eraseCmd       `cmd:"" group:"Operate" help:"Erase a person, by number or by account."`
	Shrink      shrinkCmd      `cmd:"" group:"Operate" help:"Lower the fleet's retention and replicas to those in one process's config."`
	Webhooks    webhooksCmd    `cmd:"" group:"Operate" help:"See and mend deliveries: webhooks, CAEP events and alerts."`
	Usage       usageCmd       `cmd:"" group:"Audit" help:"Show the billed lookups and their cost, and today's budgets."`
	Audit       auditCmd       `cmd:"" group:"Audit" help:"Export, verify, explain and back up the audit log."`
	Weights     weightsCmd     `cmd:"" group:"Audit" help:"Show how well each provider foretold fraud, and suggest weights."`
}
