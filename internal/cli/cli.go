// Package cli is the command line of every binary. Results go to standard
// output, and everything else to standard error.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/version"
)

// Exit codes.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitAuditFailed = 3
)

// Session is what a command runs in. A command is a struct with the method
// Run(context.Context, *Session) error; the context ends at SIGINT or SIGTERM.
type Session struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

type versionFlag struct {
	Version kong.VersionFlag `help:"Print the version."`
}

type fuselineCommands struct {
	versionFlag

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

// Main runs the binary of this name on the process's own arguments, and exits.
func Main(name string) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A later signal ends the process at once. Tools such as timeout send two together.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	os.Exit(Run(ctx, name, os.Args[1:], &Session{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}))
}

// Run runs a binary's command line, and gives its exit code.
func Run(ctx context.Context, name string, args []string, s *Session) int {
	exited := -1
	grammar, description := grammarOf(name)
	parser, err := kong.New(grammar,
		kong.Name(name), kong.Description(description), kong.Writers(s.Stdout, s.Stderr),
		kong.Vars{"version": name + " " + version.Number},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Exit(func(code int) { exited = code }),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(s))
	if err != nil {
		panic(err) // the grammar is ours
	}
	if name == "fuseline" && (len(args) == 0 || args[0] == "help") {
		args = append(args[min(1, len(args)):], "--help")
	}
	command, err := parser.Parse(args)
	if exited >= 0 { // help or the version was printed
		return exited
	}
	if err != nil {
		fmt.Fprintf(s.Stderr, "%s: %v\nSee %s --help.\n", name, err, name)
		return exitUsage
	}
	if err := command.Run(); err != nil {
		fmt.Fprintf(s.Stderr, "%s: %v\n", name, err)
		return exitCode(err)
	}
	return 0
}

func grammarOf(name string) (grammar any, description string) {
	switch name {
	case "ingest":
		return &ingestCmd{}, "Takes Fuseline's requests over HTTP and NATS."
	case "fuser":
		return &fuserCmd{}, "Asks the providers and decides Fuseline's verdicts."
	case "auditor":
		return &auditorCmd{}, "Keeps Fuseline's audit log."
	}
	return &fuselineCommands{}, "Answers whether a phone number can be trusted, through carrier outages and floods."
}

// exitError is an error with an exit code other than exitFailed.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// usageError marks err as the fault of the arguments or the config.
func usageError(err error) error { return exitError{err, exitUsage} }

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if _, ok := errors.AsType[*config.Error](err); ok {
		return exitUsage
	}
	return exitFailed
}
