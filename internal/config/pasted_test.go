package config_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/sim"
)

func TestPastedCharactersAreNamedOnTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"nats:\n  replicas: 1\n\tsync: always\n":            "line 3: this line is indented with a tab",
		"nats:\n\treplicas: 1\n\tsync: always\n":            "line 2: this line is indented with a tab",
		"nats:\n  replicas: 1\n \u00a0sync: always\n":       "line 3: this line has a no-break space",
		"nats:\n\u00a0\u00a0replicas: 1\n  sync: always\n":  "line 2: this line has a no-break space",
		"nats:\n\u00a0\u00a0replicas: 1\n":                  "line 2: this line has a no-break space",
		"nats:\n  replicas:\u00a01\n  sync: always\n":       "line 2: this line has a no-break space",
		"nats:\n\u3000replicas: 1\n":                        "line 2: this line has an unusual space (U+3000)",
		"```yaml\nnats: {}\n```\n":                          "line 1: this line is a Markdown code fence",
		"nats: {\n\treplicas: 1\n  }\npublic_url: a: b\n":   "line 4: not valid YAML",
		"public_url: |\n  a\n  \tb\nbreaker: {window: 1}\n": "line 4: breaker.window",
	} {
		got := faults(t, text+minimal)
		if !slices.ContainsFunc(got, func(f config.Fault) bool { return strings.HasPrefix(f.String(), want) }) {
			t.Errorf("%q: got %v, want %s", text, got, want)
		}
	}
}

func TestAVariableInAnotherSyntaxGetsAWarning(t *testing.T) {
	t.Setenv("HIDDEN_WORD", "$HIDDEN_WORD")
	for value, warns := range map[string]bool{
		"$HIDDEN_WORD": true, "$hidden_word": true, "Bearer $HIDDEN_WORD": true, "$(HIDDEN_WORD)": true, "%HIDDEN_WORD%": true, "{{ HIDDEN_WORD }}": true,
		"${HIDDEN_WORD}": false, "pa$SWORD": false, "$2a$11$abc": false,
	} {
		c, err := config.Parse([]byte(minimal+"nats: {password: '"+value+"'}"), "", vendors.Types())
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(c.Warnings, "\n"); strings.Contains(got, "${NAME} was probably meant") != warns || strings.Contains(got, "HIDDEN") {
			t.Errorf("%s: got %q", value, got)
		}
	}
}

func TestASecretFileLosesItsByteOrderMark(t *testing.T) {
	for content, want := range map[string]string{"\ufeffab\r\n": "ab", "\xff\xfea\x00b\x00\r\x00\n\x00": "ab", "é": "é", "a": "a"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "s"), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		c, err := config.Parse([]byte(minimal+"nats: {password_file: s}"), dir, vendors.Types())
		if err != nil || c.NATS.Password.Reveal() != want {
			t.Errorf("%q was not read as %q: %v", content, want, err)
		}
	}
}

func TestAKeyMayHaveItsLineEndsSpeltOut(t *testing.T) {
	for _, end := range []string{`\n`, `\r\n`} {
		if _, err := config.Secret(strings.ReplaceAll(sim.PrivateKey(), "\n", end)).Signer(); err != nil {
			t.Errorf("%s: %v", end, err)
		}
	}
}
