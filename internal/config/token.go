package config

import "regexp"

// Admin configures the operator API, which is off without tokens.
type Admin struct {
	Tokens []Token `yaml:"tokens"`
}

// Token is an operator's credential. Its name goes into the audit log.
type Token struct {
	Name   string `yaml:"name"`
	Secret Secret `yaml:"secret"`
	// SecretSHA256 is in place of Secret, which is then empty.
	SecretSHA256 Secret `yaml:"secret_sha256"`
	Role         string `yaml:"role"`
	// Tenants confines the token to these tenants. Without it, the token sees all of them.
	Tenants []string `yaml:"tenants"`
}

// Confined reports whether the token sees only some tenants.
func (t Token) Confined() bool { return len(t.Tenants) > 0 }

// The roles of a [Token].
const (
	RoleViewer   = "viewer"
	RoleAnalyst  = "analyst"
	RoleAuditor  = "auditor"
	RoleOperator = "operator"
)

var validTokenName = regexp.MustCompile(`^\PC{1,64}$`)

func (c *Config) resolveTokens(r *report, bearers map[digest]*Secret) {
	c.tokens = map[digest]*Token{}
	for i := range c.Admin.Tokens {
		token := &c.Admin.Tokens[i]
		required(r, &token.Name)
		if !validTokenName.MatchString(token.Name) {
			r.fault(&token.Name, "must be up to 64 printable characters")
		}
		oneOf(r, &token.Role, token.Role, RoleViewer, RoleOperator, RoleAnalyst, RoleAuditor)
		// A list that a template left empty must not open every tenant.
		if r.placeOf(&token.Tenants).named && !token.Confined() {
			r.fault(&token.Tenants, "must name at least one tenant; leave the key out for a token that sees all of them")
		}
		for j, tenant := range token.Tenants {
			if c.Tenants[tenant] == nil {
				r.reject(&token.Tenants[j], "must be one of the config's tenants")
			}
		}
		c.tokens[checkBearer(r, &token.Secret, &token.SecretSHA256, bearers)] = token
	}
}
