package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"strings"

	"github.com/fuseline/fuseline/internal/money"
)

// hash leaves out the keys that the first release lacked while they have their
// defaults, so that one file has one hash across a fleet in mid-upgrade.
func hash(c *Config) string {
	all, sum := flatten(c), sha256.New()
	for path, value := range all {
		if strings.HasPrefix(path, "providers.") && strings.HasSuffix(path, ".rate") && value.text == "0" {
			delete(all, path)
		}
	}
	for name, f := range c.Features {
		if f.FollowUp == DefaultFollowUp {
			delete(all, "features."+name+".follow_up")
		}
		if f.OnLateVeto == LateVetoNone {
			delete(all, "features."+name+".on_late_veto")
		}
	}
	for name, p := range c.Providers {
		if !p.Sandbox {
			delete(all, "providers."+name+".sandbox")
		}
	}
	if c.Retention.MaxVerdicts == 0 { // the first release's default
		all["retention.max_verdicts"] = setting{text: fmt.Sprint(DefaultMaxVerdicts)}
	}
	for name, t := range c.Tenants {
		if t.Retention == 0 {
			delete(all, "tenants."+name+".retention")
		}
		for i, key := range t.Keys {
			if !key.History {
				delete(all, fmt.Sprintf("tenants.%s.keys[%d].history", name, i))
			}
		}
		for i, receiver := range t.CAEP {
			if receiver.Dialect == DialectSSF {
				delete(all, fmt.Sprintf("tenants.%s.caep[%d].dialect", name, i))
			}
		}
	}
	for i, alert := range c.Alerts {
		if alert.Drills {
			delete(all, fmt.Sprintf("alerts[%d].drills", i))
		}
	}
	for _, path := range sortedKeys(all) {
		_, _ = fmt.Fprintf(sum, "%q=%q\n", path, all[path].text)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// settings holds a config's resolved values by path, less the empty ones.
type settings map[string]setting

type setting struct {
	text    string
	private bool
	// free is set if the file may give any text, and so a phone number.
	free bool
}

func flatten(c *Config) settings {
	all := settings{}
	all.add("", field{value: reflect.ValueOf(c)})
	return all
}

func (all settings) add(path string, f field) {
	v := reflect.Indirect(f.value)
	switch {
	case v.Type() == reflect.TypeFor[List]():
		all.addList(path, v.Addr().Interface().(*List))
	case isSection(v):
		for _, child := range fieldsOf(v) {
			child.private = child.private || f.private
			all.add(join(path, child.key), child)
		}
	case v.Kind() == reflect.Map:
		for key, value := range v.Seq2() {
			all.add(join(path, fmt.Sprint(key)), field{value: value, private: f.private})
		}
	case v.Kind() == reflect.Slice:
		var items []string
		free := false
		for i := range v.Len() {
			if item := reflect.Indirect(v.Index(i)); isSection(item) {
				all.add(fmt.Sprintf("%s[%d]", path, i), field{value: item, private: f.private})
			} else {
				items, free = append(items, fmt.Sprint(item)), item.Kind() != reflect.Struct
			}
		}
		if items != nil {
			all[path] = setting{text: "[" + strings.Join(items, ", ") + "]", private: f.private, free: free}
		}
	case v.Type() == reflect.TypeFor[money.Amount]() && v.IsZero():
	case v.Kind() == reflect.String:
		if v.Len() > 0 {
			all[path] = setting{text: v.String(), private: f.private || v.Type() == reflect.TypeFor[Secret](), free: true}
		}
	default:
		if text := fmt.Sprint(v); text != "" {
			all[path] = setting{text: text, private: f.private}
		}
	}
}

func isSection(v reflect.Value) bool { return v.CanAddr() && fieldsOf(v) != nil }
