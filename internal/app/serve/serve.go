// Package serve makes the process of `fuseline serve`: every role, on an
// embedded NATS server unless an external one is named.
package serve

import (
	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/app/archivistrole"
	"github.com/fuseline/fuseline/internal/app/auditorrole"
	"github.com/fuseline/fuseline/internal/app/fuserrole"
	"github.com/fuseline/fuseline/internal/app/ingestrole"
)

// Open is app.Open with the name and the embedded server filled in, and the four
// roles put before any that o has.
func Open(o app.Options) (*app.Process, error) {
	// Several of these processes may share an external server. One of them keeps
	// the audit log, and the others' auditors stand by. Each has an archive of its own.
	standby := o.NATSURL != ""
	o.Name, o.Embed = "serve", embed
	o.Roles = append([]app.Role{ingestrole.Role(), fuserrole.Role(), archivistrole.Role(standby), auditorrole.Role(standby)}, o.Roles...)
	return app.Open(o)
}
