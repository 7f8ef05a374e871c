// Command auditor keeps the audit log.
package main

import "github.com/fuseline/fuseline/internal/cli"

func main() { cli.Main("auditor") }
