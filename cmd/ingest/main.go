// Command ingest takes requests over HTTP and NATS.
package main

import "github.com/fuseline/fuseline/internal/app/ingestrole"

func main() { ingestrole.Program.Main() }
