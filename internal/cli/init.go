package cli

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/internal/sim"
)

//go:embed starter.yaml
var starterConfig string

type initCmd struct {
	File      string `arg:"" optional:"" default:"fuseline.yaml" help:"The file to write (fuseline.yaml). - is standard output."`
	SimURL    string `name:"sim-url" default:"http://127.0.0.1:8090" help:"The simulator that stands in for the providers."`
	Replicas  int    `default:"1" help:"The value of nats.replicas: 3 for a cluster."`
	IfMissing bool   `help:"For scripts: leave an existing file alone without failing, and print no secret."`
}

func (c *initCmd) Run(s *program.Stdio) error {
	key, token := "fl_"+rand.Text(), "fla_"+rand.Text()
	text := strings.NewReplacer(
		"@KEY@", key, "@TOKEN@", token, "@NATS_PASSWORD@", "fln_"+rand.Text(),
		"@REPLICAS@", strconv.Itoa(c.Replicas), "@PROVIDERS@\n", sim.ProvidersYAML(c.SimURL),
	).Replace(starterConfig)
	if _, err := config.Parse([]byte(text), ".", vendors.Types()); err != nil {
		return program.UsageError(fmt.Errorf("these flags make no valid config:\n%w", err))
	}
	if c.File == "-" {
		_, err := io.WriteString(s.Stdout, text)
		return err
	}
	if _, err := os.Lstat(c.File); err == nil && c.IfMissing {
		return nil
	} else if err == nil {
		return fmt.Errorf("%s exists, and its secrets would be lost; remove it or name another file", c.File)
	}
	if err := writePrivate(c.File, text); err != nil {
		return err
	}
	fmt.Fprintf(s.Stdout, "Wrote %s.\n", c.File)
	if !c.IfMissing {
		fmt.Fprintf(s.Stdout, `Its providers are the simulator until you put real ones in. To try it:

  fuseline sim &
  fuseline serve --config %s &
  export FUSELINE_KEY=%s FUSELINE_ADMIN_TOKEN=%s
  fuseline verify +447400123456

The file holds that key and token as they are. To keep only a hash in it, run
"fuseline secret", and put its secret_sha256 in place of a secret.
`, c.File, key, token)
	}
	return nil
}
