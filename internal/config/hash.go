package config

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"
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
		if f.FollowUp == defaultFollowUp {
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
