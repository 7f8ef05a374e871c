package broker

import (
	"maps"
	"slices"
	"strings"
	"text/template"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/streams"
)

// Accounts renders the accounts section of a nats-server config: one account
// for the service, which [config.ServiceUser] enters with servicePassword,
// and one for each tenant. The text holds passwords.
func Accounts(c *config.Config, servicePassword config.Secret) string {
	return renderAccounts(c, []login{{User: config.ServiceUser, Password: servicePassword}})
}

type login struct {
	User      string
	Password  config.Secret
	InProcess bool
}

func renderAccounts(c *config.Config, service []login) string {
	var tenants []login
	for _, name := range slices.Sorted(maps.Keys(c.Tenants)) {
		tenants = append(tenants, login{User: name, Password: c.Tenants[name].NATSPassword})
	}
	var text strings.Builder
	err := accountsTemplate.Execute(&text, struct {
		Service, Tenants    []login
		Requests, Discovery []string
	}{
		Service: service,
		Tenants: tenants,
		Requests: []string{
			streams.SubjectVerify, streams.SubjectSubmit, streams.SubjectGet, streams.SubjectRevoke, streams.SubjectCall,
			streams.SubjectSearch, streams.SubjectFeed, streams.SubjectErase,
		},
		// Not $SRV.STATS, which counts every tenant's requests.
		Discovery: []string{"$SRV.PING", "$SRV.PING.>", "$SRV.INFO", "$SRV.INFO.>"},
	})
	if err != nil {
		panic(err) // only a mistake in the template can fail
	}
	return text.String()
}

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func quote(text string) string { return `"` + escaper.Replace(text) + `"` }

// A tenant's requests arrive under its own name, so ingest knows whose
// connection they came from. Its clients may not listen to one another's
// requests, since those carry keys of different classes. A tenant with no
// password gets no user, because NATS would let anybody in under that name.
var accountsTemplate = template.Must(template.New("accounts").Funcs(template.FuncMap{
	"quote":    quote,
	"verdicts": streams.VerdictSubject,
	"from": func(tenant, subject string) string {
		return "fuseline.from." + tenant + strings.TrimPrefix(subject, "fuseline")
	},
	"list": func(lists ...[]string) string {
		subjects := slices.Concat(lists...)
		for i, subject := range subjects {
			subjects[i] = quote(subject)
		}
		return "[" + strings.Join(subjects, ", ") + "]"
	},
}).Parse(`accounts {
  FUSELINE {
    jetstream: enabled
    users: [
{{- range .Service}}
      {user: {{quote .User}}, password: {{quote .Password.Reveal}}{{if .InProcess}}, allowed_connection_types: ["IN_PROCESS"]{{end}}}
{{- end}}
    ]
    exports: [
      {service: "fuseline.from.>"}
      {stream: "{{verdicts "*"}}"}
{{- range .Discovery}}
      {service: "{{.}}", response_type: stream}
{{- end}}
    ]
  }
{{- range $tenant := .Tenants}}
  "TENANT_{{.User}}" {
{{- if .Password}}
    users: [{
      user: {{quote .User}}
      password: {{quote .Password.Reveal}}
      permissions: {
        publish: {allow: {{list $.Requests $.Discovery}}}
        subscribe: {deny: {{list $.Requests}}}
      }
    }]
{{- else}}
    # No login: the tenant's first key is a secret_sha256, and it has no nats_password.
{{- end}}
    imports: [
{{- range $.Requests}}
      {service: {account: FUSELINE, subject: "{{from $tenant.User .}}"}, to: "{{.}}"}
{{- end}}
{{- range $.Discovery}}
      {service: {account: FUSELINE, subject: "{{.}}"}}
{{- end}}
      {stream: {account: FUSELINE, subject: "{{verdicts .User}}"}}
    ]
  }
{{- end}}
}
`))
