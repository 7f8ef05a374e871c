package config_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

func manual(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheManualsExamplesLoad(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	lookupEnv := func(name string) (string, bool) {
		sum := sha256.Sum256([]byte(name))
		if strings.Contains(name, "WEBHOOK") {
			return "whsec_" + base64.StdEncoding.EncodeToString(sum[:]), true
		}
		return base64.StdEncoding.EncodeToString(sum[:]), true
	}
	readFile := func(path string) ([]byte, error) {
		if strings.HasSuffix(path, ".pem") {
			return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
		}
		return []byte("content of " + path), nil
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	if len(examples) < 2 {
		t.Fatal("the manual has no examples")
	}
	// Each later example takes the required sections that it lacks from the first.
	smallest, err := config.ParseWith(examples[0][1], vendors.Types(), lookupEnv, readFile)
	if err != nil {
		t.Fatal(err)
	}
	for _, example := range examples[1:] {
		text := example[1] + "<<:\n  " + strings.ReplaceAll(examples[0][1], "\n", "\n  ")
		c, err := config.ParseWith(text, vendors.Types(), lookupEnv, readFile)
		if err != nil {
			t.Errorf("%v\nin:\n%s", err, text)
			continue
		}
		if changes := config.Changes(smallest, c); strings.HasPrefix(text, "# defaults") != (changes == nil) {
			t.Errorf("it differs from the defaults in %q:\n%s", changes, example[1])
		}
	}
}

func TestTheManualNamesEveryKey(t *testing.T) {
	text := manual(t)
	var visit func(reflect.Type)
	visit = func(section reflect.Type) {
		switch section.Kind() {
		case reflect.Pointer, reflect.Slice, reflect.Map:
			visit(section.Elem())
		default:
			for key, value := range config.KeysOf(section) {
				if !regexp.MustCompile("`(\\w+\\.)?" + key + "`|\\b" + key + ":").MatchString(text) {
					t.Errorf("the manual does not mention %s of %v", key, section)
				}
				visit(value)
			}
		}
	}
	visit(reflect.TypeFor[config.Config]())
}
