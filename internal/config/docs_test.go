package config

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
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
	key, err := rsa.GenerateKey(rand.Reader, minRSABits)
	if err != nil {
		t.Fatal(err)
	}
	around := surroundings{
		lookupEnv: func(name string) (string, bool) {
			sum := digestOf(name)
			if strings.Contains(name, "WEBHOOK") {
				return "whsec_" + base64.StdEncoding.EncodeToString(sum[:]), true
			}
			return base64.StdEncoding.EncodeToString(sum[:]), true
		},
		readFile: func(path string) ([]byte, error) {
			if strings.HasSuffix(path, ".pem") {
				return pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}), nil
			}
			return []byte("content of " + path), nil
		},
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual(t), -1)
	if len(examples) < 2 {
		t.Fatal("the manual has no examples")
	}
	// Each later example takes the required sections that it lacks from the first.
	smallest, err := parse([]byte(examples[0][1]), around)
	if err != nil {
		t.Fatal(err)
	}
	for _, example := range examples[1:] {
		text := example[1] + "<<:\n  " + strings.ReplaceAll(examples[0][1], "\n", "\n  ")
		c, err := parse([]byte(text), around)
		if err != nil {
			t.Errorf("%v\nin:\n%s", err, text)
			continue
		}
		if changes := Changes(smallest, c); strings.HasPrefix(text, "# defaults") != (changes == nil) {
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
			for _, f := range fieldsOf(reflect.New(section).Elem()) {
				if !regexp.MustCompile("`(\\w+\\.)?" + f.key + "`|\\b" + f.key + ":").MatchString(text) {
					t.Errorf("the manual does not mention %s of %v", f.key, section)
				}
				visit(f.value.Type())
			}
		}
	}
	visit(reflect.TypeFor[Config]())
}
