package config

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Settings are a config's resolved values by path, fit for a log that is kept for ever.
// They are made from the config's types, so a new key is among them with no more work.
// A secret, a private value and any phone number in a text are each given as <hash:...>.
type Settings map[string]string

const (
	hashPrefix = "<hash:"
	// graceSet ends the path that says whether a feature sets its own grace. Setting it
	// to its default value changes which calls it cuts short.
	graceSet = ".grace_set"
)

var (
	// secretKey is for a key that holds something secret, such as a secret's digest, in a plain string.
	secretKey = regexp.MustCompile(`(secret|password)[^.]*$`)
	// digitRun is seven digits or more, with whatever people put between those of a phone number.
	digitRun = regexp.MustCompile(`\+?\p{Nd}(?:[\p{Zs}\p{Pd}()./]{0,3}\p{Nd}){6,}`)
	// harmless runs are a date, a round amount, and a fraction.
	harmless = regexp.MustCompile(`^((19|20)\d\d-[01]\d-[0-3]\d|[1-9]\d{0,2}0{4,}(\.0)?|0\.\d+)$`)
)

// Settings lists c's settings. keyedHash must be one that no reader of them can compute,
// since there are few enough phone numbers to try them all.
func (c *Config) Settings(keyedHash func(string) string) Settings {
	all := Settings{}
	for path, s := range flatten(c) {
		// With the path in it, a hash does not show that two tenants have the same value.
		hide := func(text string) string { return hashPrefix + keyedHash(path+"="+text) + ">" }
		switch {
		case s.private || secretKey.MatchString(path):
			all[path] = hide(s.text)
		case s.free:
			all[path] = digitRun.ReplaceAllStringFunc(s.text, func(run string) string {
				if harmless.MatchString(run) {
					return run
				}
				return hide(run)
			})
		default:
			all[path] = s.text
		}
	}
	for name, f := range c.Features {
		if f.GraceSet {
			all["features."+name+graceSet] = "true"
		}
	}
	return all
}

// Changes is ChangesTo for two configs.
func Changes(old, updated *Config) []string {
	digest := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) } // no line shows one
	return old.Settings(digest).ChangesTo(updated.Settings(digest))
}

// ChangesTo describes how two configs differ, one sorted line for each setting.
// Of a secret, or what may hold a phone number, it says only that it changed.
func (s Settings) ChangesTo(after Settings) (changes []string) {
	hidden := func(text string) bool { return strings.Contains(text, hashPrefix) }
	for path, was := range s {
		switch is, kept := after[path]; {
		case is == was:
		case strings.HasSuffix(path, graceSet):
			if grace := strings.TrimSuffix(path, "_set"); s[grace] == after[grace] {
				changes = append(changes, grace+": removed")
			}
		case !kept:
			changes = append(changes, path+": removed")
		case hidden(was) || hidden(is):
			changes = append(changes, path+": changed")
		default:
			changes = append(changes, fmt.Sprintf("%s: %s -> %s", path, was, is))
		}
	}
	for path, is := range after {
		switch _, had := s[path]; {
		case had:
		case strings.HasSuffix(path, graceSet):
			if grace := strings.TrimSuffix(path, "_set"); s[grace] == after[grace] {
				changes = append(changes, grace+": set to "+after[grace])
			}
		case hidden(is):
			changes = append(changes, path+": set")
		default:
			changes = append(changes, path+": set to "+is)
		}
	}
	slices.Sort(changes)
	return changes
}
