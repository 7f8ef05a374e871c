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
	Grammar:     func() any { return &fuselineCommands{} },
}

type fuselineCommands struct {
	program.VersionFlag

	Demo  demoCmd  `cmd:"" group:"Run" help:"Run everything with simulated carriers, and tell the story of an outage."`
	Serve serveCmd `cmd:"" group:"Run" help:"Run every role in one process."`
	simCommands
	configCommands
	verifyCommands
	breakerCommands
	Holds holdsCmd `cmd:"" group:"Operate" help:"List and settle held verdicts."`
	webhookCommands
	auditCommands
}
