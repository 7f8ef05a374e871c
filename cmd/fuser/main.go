// Command fuser asks the providers and decides verdicts.
package main

import "github.com/fuseline/fuseline/internal/app/fuserrole"

func main() { fuserrole.Program.Main() }
