package config_test

import (
	"errors"
	"io/fs"
	"os"
	"testing"

	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

func FuzzParse(f *testing.F) {
	everything, err := os.ReadFile("testdata/everything.yaml")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(everything))
	for _, seed := range []string{
		"", "[]", "a: *b", "? [a]\n: b", "nats: &a {<<: *a}", "\xff\xfea\x00", "features: {default: , a: {require: [~, [b]]}}",
		"providers: {a: {type: hlr_lookups, weight: 1, credentials: {key: k, secret: '${A}'}, countries: {NO: }}}\n" +
			"tenants: {a: {rate: 1e3, keys: [{secret: k}]}}\nretention: {calls: 1d1h}",
	} {
		f.Add(seed)
	}
	lookupEnv := func(name string) (string, bool) { return "from-" + name, len(name)%2 == 1 }
	readFile := func(string) ([]byte, error) { return nil, fs.ErrNotExist }
	f.Fuzz(func(t *testing.T, text string) {
		c, err := config.ParseWith(text, vendors.Types(), lookupEnv, readFile)
		again, errAgain := config.ParseWith(text, vendors.Types(), lookupEnv, readFile)
		if err != nil {
			wrong, ok := errors.AsType[*config.Error](err)
			if !ok || len(wrong.Faults) == 0 || wrong.Faults[0].Line < 1 {
				t.Fatalf("an error with no line: %v", err)
			}
			if errAgain == nil || errAgain.Error() != err.Error() {
				t.Fatalf("first %v\nthen %v", err, errAgain)
			}
			return
		}
		if errAgain != nil || again.Hash != c.Hash || config.Changes(c, again) != nil {
			t.Fatalf("the same text read differently the second time: %v", errAgain)
		}
		for _, tenant := range c.Tenants {
			for _, key := range tenant.Keys {
				if gotTenant, gotKey := c.Authenticate(key.Secret.Reveal()); gotTenant != tenant || gotKey != key || key.Secret == "" {
					t.Fatalf("key %s does not lead to its own tenant", key.ID)
				}
			}
		}
		for name, p := range c.Providers {
			if p.Name != name || p.Timeout <= 0 || p.SiteFor("NO").BaseURL == "" || p.Fallback != "" && c.Providers[p.Fallback] == nil {
				t.Fatalf("provider %s is not resolved: %+v", name, p)
			}
		}
	})
}
