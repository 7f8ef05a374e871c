// Command fuser asks the providers and decides verdicts.
package main

import "github.com/fuseline/fuseline/internal/cli"

func main() { cli.Main("fuser") }
