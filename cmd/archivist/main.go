// Command archivist keeps the history of verdicts.
package main

import "github.com/fuseline/fuseline/internal/app/archivistrole"

func main() { archivistrole.Program.Main() }
