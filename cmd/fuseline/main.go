// Command fuseline runs every role in one process, and has the operator's commands.
package main

import "github.com/fuseline/fuseline/internal/cli"

func main() { cli.Program.Main() }
