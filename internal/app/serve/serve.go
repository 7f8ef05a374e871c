// Package serve makes the process of `fuseline serve`: every role, on an
// embedded NATS server unless an external one is named.
package serve

import (
	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/app/auditorrole"
	"github.com/fuseline/fuseline/internal/app/fuserrole"
	"github.com/fuseline/fuseline/internal/app/ingestrole"
)

// Open is app.Open with the name, the roles and the embedded server filled in.
func Open(o app.Options) (*app.Process, error) { return app.Open(complete(o)) }

func complete(o app.Options) app.Options {
	// Several of these processes may share an external server. One of them keeps
	// the audit log, and the others' auditors stand by.
	standby := o.NATSURL != ""
	o.Name, o.Embed = "serve", embed
	o.Roles = []app.Role{ingestrole.Role(), fuserrole.Role(), auditorrole.Role(standby)}
	return o
}
