package cli_test

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/cli"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/program"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// expectExit runs a command, and returns what it printed.
func expectExit(t *testing.T, code int, stdin string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs strings.Builder
	if got := cli.Program.Run(t.Context(), args, &program.Stdio{Stdin: strings.NewReader(stdin), Stdout: &out, Stderr: &errs}); got != code {
		t.Fatalf("%v exited with %d, want %d: %s%s", args, got, code, &out, &errs)
	}
	return out.String(), errs.String()
}

func loadStarter(t *testing.T, file string) (cfg *config.Config, key string) {
	t.Helper()
	cfg, err := config.Load(file, vendors.Types())
	if err != nil {
		t.Fatal(err)
	}
	return cfg, cfg.Tenants["acme"].Keys[0].Secret.Reveal()
}

func TestInitWritesAConfigThatServes(t *testing.T) {
	world := testbed.New(t)
	t.Chdir(t.TempDir())
	advice, _ := expectExit(t, 0, "", "init", "--sim-url", world.SimURL)
	cfg, key := loadStarter(t, "fuseline.yaml")
	if info, err := os.Stat("fuseline.yaml"); err != nil || info.Mode().Perm() != 0o600 || !strings.Contains(advice, key) || cfg.Warnings != nil {
		t.Errorf("file %v, %v; warnings %q; advice:\n%s", info, err, cfg.Warnings, advice)
	}
	if payout := cfg.Features["payout"]; payout.Policy.RequireAll != fusion.SIMSwap || payout.Audit != config.AuditAll {
		t.Errorf("payout is %+v", payout)
	}

	node := world.Serve("--config", "fuseline.yaml")
	node.Eventually("a clean number to be allowed", func() bool {
		return node.Send(http.MethodPost, node.URL+"/v1/verifications", key, streams.Request{Phone: "+447400123456"}).Verdict().Decision == "allow"
	})
	expectExit(t, 0, "", "probe", node.AdminURL+"/readyz")
	expectExit(t, 1, "", "probe", node.AdminURL+"/admin/v1/breakers")
	node.Stop()
	expectExit(t, 1, "", "probe", node.AdminURL+"/readyz")
}

func TestInitKeepsOldSecretsAndMakesFreshOnes(t *testing.T) {
	t.Chdir(t.TempDir())
	quiet, _ := expectExit(t, 0, "", "init", "--if-missing")
	first, key := loadStarter(t, "fuseline.yaml")
	expectExit(t, 1, "", "init")
	expectExit(t, 0, "", "init", "--if-missing")
	if kept, _ := loadStarter(t, "fuseline.yaml"); kept.Hash != first.Hash || strings.Contains(quiet, key) {
		t.Errorf("the file changed, or the key was printed: %s", quiet)
	}
	expectExit(t, 0, "", "init", "other.yaml")
	if other, _ := loadStarter(t, "other.yaml"); len(config.Changes(first, other)) != 4 {
		t.Errorf("exactly the secrets should differ: %q", config.Changes(first, other))
	}
	expectExit(t, 2, "", "init", "third.yaml", "--replicas", "9")
	expectExit(t, 1, "", "init", "no/such/folder.yaml")
}

func TestCheckConfig(t *testing.T) {
	t.Chdir(t.TempDir())
	starter, _ := expectExit(t, 0, "", "init", "-", "--replicas", "2")
	stdout, stderr := expectExit(t, 0, starter, "check-config", "-")
	if stdout != "- is valid: 3 providers, 2 features and 1 tenant.\n" || !strings.Contains(stderr, "warning: line") {
		t.Errorf("got %q and %q", stdout, stderr)
	}
	_, stderr = expectExit(t, 2, strings.NewReplacer("rate: 1000", "rate: fast", "posture:", "postur:").Replace(starter), "check-config", "-")
	for _, want := range []string{"line 8: tenants.acme.rate:", "line 19: features.default.postur: unknown key", "has 3 faults"} {
		if !strings.Contains(stderr, want) {
			t.Errorf("%q is not in:\n%s", want, stderr)
		}
	}
	if _, stderr = expectExit(t, 2, "", "check-config"); !strings.Contains(stderr, "fuseline.yaml: no such file") {
		t.Error(stderr)
	}
}

func TestNATSConfig(t *testing.T) {
	t.Chdir(t.TempDir())
	expectExit(t, 0, "", "init")
	cfg, key := loadStarter(t, "fuseline.yaml")
	printed, _ := expectExit(t, 0, "", "nats-config")
	expectExit(t, 0, "", "nats-config", "--out", "accounts.conf")
	if written, err := os.ReadFile("accounts.conf"); err != nil || string(written) != printed {
		t.Errorf("the file differs from what is printed: %v", err)
	}
	passwords := func(text string) map[string]string {
		var options server.Options
		if err := options.ProcessConfigString(text); err != nil {
			t.Fatal(err)
		}
		byUser := map[string]string{}
		for _, user := range options.Users {
			byUser[user.Username] = user.Password
		}
		return byUser
	}
	if got := passwords(printed); len(got) != 2 || got["acme"] != key || got["fuseline"] != cfg.NATS.Password.Reveal() {
		t.Errorf("logins: %v", got)
	}

	starter, _ := expectExit(t, 0, "", "init", "-")
	printed, stderr := expectExit(t, 0, strings.Replace(starter, "  password:", "  # password:", 1), "nats-config", "--config", "-")
	if len(passwords(printed)["fuseline"]) < 20 || !strings.Contains(stderr, "no nats.password") {
		t.Errorf("without nats.password, the service's user needs a random one: %s%s", printed, stderr)
	}
	expectExit(t, 2, "", "nats-config", "--config", "missing.yaml")
}
