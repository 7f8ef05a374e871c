// Command auditor keeps the audit log.
package main

import "github.com/fuseline/fuseline/internal/app/auditorrole"

func main() { auditorrole.Program.Main() }
