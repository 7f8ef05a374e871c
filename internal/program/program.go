// Package program is the part of the command line that every binary shares:
// parsing, signals, exit codes and the flags of a server process. Results go to
// standard output, and everything else to standard error.
package program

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

// Program is the command line of one binary.
type Program struct {
	Name, Description string
	// Grammar returns a new struct for kong to parse the arguments into. Each
	// command in it has a Run method, which may take a *Stdio, and a
	// context that ends at SIGINT or SIGTERM.
	Grammar func() any
}

// Stdio is a command's standard input, output and error.
type Stdio struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// VersionFlag is --version.
type VersionFlag struct {
	Version kong.VersionFlag `help:"Print the version."`
}

// Main runs the program on the process's own arguments, and exits.
func (p Program) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once, unless it comes within a second of
	// the first: tools such as timeout send two together.
	context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, stop) })
	os.Exit(p.Run(ctx, os.Args[1:], &Stdio{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}))
}

// Run runs the program on args, and returns its exit code.
func (p Program) Run(ctx context.Context, args []string, s *Stdio) int {
	exited := -1
	parser, err := kong.New(p.Grammar(),
		kong.Name(p.Name), kong.Description(p.Description), kong.Writers(s.Stdout, s.Stderr),
		kong.Vars{"version": p.Name + " " + version.Number},
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, NoExpandSubcommands: true}),
		kong.Exit(func(code int) { exited = code }),
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(s))
	if err != nil {
		panic(err) // only a mistake in the struct tags can cause it
	}
	if hasCommands := len(parser.Model.Children) > 0; hasCommands && (len(args) == 0 || args[0] == "help") {
		args = append(args[min(1, len(args)):], "--help")
	}
	command, err := parser.Parse(args)
	if exited >= 0 { // help or the version was printed
		return exited
	}
	if err != nil {
		fmt.Fprintf(s.Stderr, "%s: %v\nSee %s --help.\n", p.Name, err, p.Name)
		return exitUsage
	}
	if err := command.Run(); err != nil {
		fmt.Fprintf(s.Stderr, "%s: %v\n", p.Name, err)
		return exitCode(err)
	}
	return 0
}

// exitError is an error with an exit code other than exitFailed.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

// UsageError marks err as the fault of the arguments or the config.
func UsageError(err error) error { return exitError{err, exitUsage} }

// AuditError marks err as the finding that an audit log is not intact.
func AuditError(err error) error { return exitError{err, exitAuditFailed} }

func exitCode(err error) int {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	if _, ok := errors.AsType[*config.Error](err); ok {
		return exitUsage
	}
	return exitFailed
}
