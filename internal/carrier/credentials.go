package carrier

import "github.com/fuseline/fuseline/internal/config"

// CheckKeyAndSecret is the config rule for a vendor that takes a key and a secret.
func CheckKeyAndSecret(check config.Checker, c *config.Credentials) {
	check.RequiredSecrets(&c.Key, &c.Secret)
	check.Printable(&c.Key, &c.Secret)
}
