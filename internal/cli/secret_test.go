package cli_test

import (
	"encoding/json"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/console"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestAServiceRunsOnTheHashesThatSecretPrints(t *testing.T) {
	world := testbed.New(t)
	t.Chdir(t.TempDir())
	var key, token struct {
		Secret string
		Hash   string `json:"secret_sha256"`
	}
	printed, _ := expectExit(t, 0, "", "secret", "-o", "json")
	if err := json.Unmarshal([]byte(printed), &key); err != nil {
		t.Fatal(err)
	}
	printed, _ = expectExit(t, 0, "", "secret")
	words := strings.Fields(printed)
	token.Secret, token.Hash = words[1], words[3]

	text, _ := expectExit(t, 0, "", "init", "-", "--sim-url", world.SimURL)
	text = regexp.MustCompile(`secret: fl_\w+`).ReplaceAllString(text, "secret_sha256: "+key.Hash)
	text = regexp.MustCompile(`secret: fla_\w+`).ReplaceAllString(text, "secret_sha256: "+token.Hash)
	if err := os.WriteFile("fuseline.yaml", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	node := world.Serve("--config", "fuseline.yaml")
	const number = "+447400123456"
	expectExit(t, 0, "", "verify", number, "--url", node.URL, "--key", key.Secret)
	expectExit(t, 1, "", "verify", number, "--url", node.URL, "--key", key.Hash)
	expectExit(t, 1, "", "audit", "export", "--admin-url", node.AdminURL, "--admin-token", token.Hash)

	// The playground sends the key over NATS, where this tenant has no login of its own.
	var tried struct{ Verdict *streams.Verdict }
	answer := node.Send(http.MethodPost, node.AdminURL+"/admin/v1/playground", token.Secret, console.Trial{Key: key.Secret, Phone: number})
	if err := json.Unmarshal(answer.Body, &tried); err != nil || tried.Verdict == nil {
		t.Errorf("the playground answered %s", answer.Body)
	}

	var log string
	node.Eventually("the policy to be in the audit log", func() bool {
		log, _ = expectExit(t, 0, "", "audit", "export", "--admin-url", node.AdminURL, "--admin-token", token.Secret)
		return strings.Contains(log, "keys[0].secret_sha256") && strings.Contains(log, "tokens[0].secret_sha256")
	})
	for _, private := range []string{key.Secret, key.Hash, token.Secret, token.Hash} {
		if strings.Contains(log, private[:16]) {
			t.Errorf("the audit log has %s", private)
		}
	}
}
