package config_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/fuseline/fuseline/internal/config"
)

func keyed(key string) func(string) string {
	return func(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(key+text))) }
}

func TestSettingsHoldNoSecret(t *testing.T) {
	text := everything(t)
	if !strings.Contains(text, "MARKER") {
		t.Fatal("the config marks no secret")
	}
	for path, value := range parse(t, text).Settings(keyed("")) {
		if strings.Contains(value, "MARKER") || strings.Contains(value, "PRIVATE KEY") {
			t.Errorf("%s is %s", path, value)
		}
	}
}

func TestSettingsHoldNoPhoneNumber(t *testing.T) {
	const path = "providers.hlr.credentials.application_id"
	with := func(value string) *config.Config {
		c := parse(t, minimal)
		c.Providers["hlr"].Credentials.ApplicationID = value
		return c
	}
	for text, want := range map[string]string{
		"metadata.to == '+4915123456789'":            "metadata.to == '#'",
		"x in ['+44 (0) 7400-123456', '20123456']":   "x in ['#', '#']",
		"x == 4915123456789 || x == '۰۹۱۲۳۴۵۶۷۸۹'":   "x == # || x == '#'",
		"metadata.amount > 1000000 && score < 0.125": "metadata.amount > 1000000 && score < 0.125",
		"metadata.day > '2026-03-01'":                "metadata.day > '2026-03-01'",
	} {
		got := with(text).Settings(func(string) string { return "" })[path]
		equal(t, text, strings.ReplaceAll(got, "<hash:>", "#"), want)
	}
	one, other := with("'+4915123456789'"), with("'+4915123456780'")
	if changes := config.Changes(one, other); !slices.Equal(changes, []string{path + ": changed"}) {
		t.Errorf("another number gives the changes %q", changes)
	}
	if one.Settings(keyed("a"))[path] == one.Settings(keyed("b"))[path] {
		t.Error("the hash does not depend on the key")
	}
}
