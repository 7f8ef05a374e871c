package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/config"
)

const (
	// abcHash is the SHA-256 of "abc", from FIPS 180-2.
	abcHash   = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	emptyHash = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
)

func withKeys(keys string) string { return providers + "tenants:\n  t: {keys: [" + keys + "]}\n" }

func TestAHashedKeyIsTheSameKey(t *testing.T) {
	plain, hashed := parse(t, withKeys("{secret: abc}")), parse(t, withKeys("{secret_sha256: "+abcHash+"}"))
	if _, key := hashed.Authenticate("abc"); key == nil || key.ID != plain.Tenants["t"].Keys[0].ID {
		t.Errorf("the secret finds %+v", key)
	}
	for _, wrong := range []string{abcHash, ""} {
		if tenant, _ := hashed.Authenticate(wrong); tenant != nil {
			t.Errorf("%q is taken for the key", wrong)
		}
	}
	if said := strings.Join(hashed.Warnings, "\n"); !strings.Contains(said, "tenants.t.nats_password: is not set") || strings.Contains(said, "short") {
		t.Errorf("the warnings are %q", hashed.Warnings)
	}
	equal(t, "the hash of a config with capitals", parse(t, withKeys("{secret_sha256: "+strings.ToUpper(abcHash)+"}")).Hash, hashed.Hash)
	if parse(t, withKeys("{secret_sha256: "+config.HashSecret("abd")+"}")).Hash == hashed.Hash {
		t.Error("a new key leaves the config's hash as it was")
	}
	if shown := fmt.Sprintf("%+v %v %v", hashed.Tenants["t"].Keys[0], hashed.Settings(keyed("k")), config.Changes(plain, hashed)); strings.Contains(shown, abcHash[:8]) {
		t.Errorf("the hash shows in %s", shown)
	}
}

func TestMistakesWithAHash(t *testing.T) {
	hashed := withKeys("{secret_sha256: " + abcHash + "}")
	for text, want := range map[string]string{
		withKeys("{name: n}"):                                                                      "keys[0].secret: is required, or secret_sha256 in its place",
		minimal + "admin: {tokens: [{name: n}]}":                                                   "tokens[0].secret: is required, or secret_sha256 in its place",
		withKeys("{secret: abc, secret_sha256: " + abcHash + "}"):                                  "give secret or secret_sha256, not both",
		withKeys("{secret_sha256: ''}"):                                                            "secret_sha256: is empty",
		withKeys("{secret_sha256: fl_MARKER}"):                                                     "64 hex digits",
		withKeys("{secret_sha256: " + abcHash[2:] + "}"):                                           "64 hex digits",
		withKeys("{secret_sha256: '" + abcHash + "  -'}"):                                          "64 hex digits",
		withKeys("{secret_sha256: " + emptyHash + "}"):                                             "the hash of an empty secret",
		withKeys("{secret_sha256: " + config.HashSecret("\n") + "}"):                               "the hash of an empty secret",
		withKeys("{secret: abc}, {secret_sha256: " + abcHash + "}"):                                "keys[1].secret_sha256: is the same as tenants.t.keys[0].secret;",
		withKeys("{secret: abc}") + "admin: {tokens: [{name: n, secret_sha256: " + abcHash + "}]}": "is the same as admin.tokens[0].secret_sha256",
		hashed + "nats: {password: abc}":                                                           "could then log in as the service",
	} {
		got := faults(t, text)
		if said := strings.ToLower(fmt.Sprint(got)); len(got) != 1 || !strings.Contains(said, want) || strings.Contains(said, "marker") || strings.Contains(said, abcHash[2:10]) {
			t.Errorf("got %v, want %q, for:\n%s", got, want, text)
		}
	}
}

func TestALimitedKeyThatIsAlsoTheNATSLoginGetsAWarning(t *testing.T) {
	const limited, other = "{secret: abc, features: [login]}", "{secret: def}"
	for tenant, want := range map[string]bool{
		"keys: [" + limited + ", " + other + "]":                      true,
		"keys: [" + limited + ", {secret: def, features: [default]}]": true,
		"keys: [" + limited + ", {secret: def, features: [login]}]":   false,
		"keys: [" + other + ", " + limited + "]":                      false,
		"keys: [" + limited + ", " + other + "], nats_password: ghi":  false,
	} {
		c := parse(t, providers+"features: {login: {}}\ntenants:\n  t: {"+tenant+"}\n")
		if said := strings.Join(c.Warnings, "\n"); strings.Contains(said, "features that it lacks") != want {
			t.Errorf("with %s, the warnings are %q", tenant, said)
		}
	}
}
