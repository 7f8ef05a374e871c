package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/lanes"
)

// ExamplePrices are for a call to each provider. They are made up.
const ExamplePrices = "hlr 0.01, twilio 0.05, vonage 0.07"

func withExamplePrices(providers string) string {
	for pair := range strings.SplitSeq(ExamplePrices, ", ") {
		name, price, _ := strings.Cut(pair, " ")
		providers = strings.Replace(providers, "  "+name+":\n", "  "+name+":\n    price: "+price+"\n", 1)
	}
	return providers
}

// Operate runs an operator's command, and decodes its JSON into answer.
func (r *Rig) Operate(ctx context.Context, answer any, args ...string) error {
	var stderr strings.Builder
	command := exec.CommandContext(ctx, filepath.Join(r.binaries, Fuseline), append(args, "--admin-url", r.admin, "--admin-token", adminToken, "-o", "json")...)
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return fmt.Errorf("fuseline %s: %w: %s", args[0], err, &stderr)
	}
	return json.Unmarshal(out, answer)
}

// WriteConfig gives the path of a file with another setup's config.
func (r *Rig) WriteConfig(s Setup) (string, error) { return r.write("other.yaml", r.configText(s)) }

// TimeVerification times one over HTTP, for the number of the nth verdict of FillArchive.
// It fails if a rule is undecided.
func (r *Rig) TimeVerification(ctx context.Context, n int, feature string) (time.Duration, error) {
	v, _ := archivetest.Verdict(n, time.Now())
	body := fmt.Sprintf(`{"id":"%s-%d","phone":%q,"account":"bench","feature":%q}`, feature, time.Now().UnixNano(), v.Phone, feature)
	began := time.Now()
	answer, err := fetchAs(ctx, load.Key(Tenant, lanes.P1), http.MethodPost, "http://"+r.HTTP+"/v1/verifications", body)
	if err == nil && strings.Contains(string(answer), "undecided_rules") {
		err = fmt.Errorf("a rule of feature %s was undecided", feature)
	}
	return time.Since(began), err
}
