// Command ingest takes requests over HTTP and NATS.
package main

import "github.com/fuseline/fuseline/internal/cli"

func main() { cli.Main("ingest") }
