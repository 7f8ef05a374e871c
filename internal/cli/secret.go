package cli

import (
	"crypto/rand"
	"fmt"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/program"
)

type secretCmd struct{ outputFlag }

func (c *secretCmd) Run(s *program.Stdio) error {
	secret := "fl_" + rand.Text()
	made := struct {
		Secret string `json:"secret"`
		Hash   string `json:"secret_sha256"`
	}{secret, config.HashSecret(secret)}
	return c.print(s.Stdout, made, func() error {
		_, err := fmt.Fprintf(s.Stdout, "secret: %s\nsecret_sha256: %s\n", made.Secret, made.Hash)
		fmt.Fprintln(s.Stderr, "Give the secret to its holder, and put only the second line in the config, as a key or a token.")
		return err
	})
}
