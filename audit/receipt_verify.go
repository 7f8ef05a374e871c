package audit

import (
	"encoding/json"
	"maps"
	"slices"
)

// receiptCheck follows what the records of a selection are about, in case it turns out to
// be a receipt. It stops at the first that cannot be in one, so a tenant's export costs little.
type receiptCheck struct {
	id        string
	revisions int64
	// used are the sections that the records were made under, and held those that are here.
	used  map[section]bool
	held  map[section]*heldSection
	stray *Fault
}

// section names one part of the config with this hash.
type section struct{ config, name string }

type heldSection struct {
	parts map[int]bool
	of    int
	// fallback is the provider that a provider's section names as its stand-in.
	fallback string
}

func (h *heldSection) whole() bool { return h != nil && len(h.parts) >= h.of }

const notOfReceipt = "it is not about this receipt's verification"

func (c *receiptCheck) add(record []byte, line, index int64) {
	if c.stray != nil {
		return
	}
	if c.used == nil {
		c.used, c.held = map[section]bool{}, map[section]*heldSection{}
	}
	var r struct {
		Type, ID, Target, Tenant, Feature, Section string
		Config                                     string `json:"config_hash"`
		Part, Parts                                int
		Settings                                   map[string]string
		Signals                                    []struct{ Provider string }
	}
	_ = json.Unmarshal(record, &r) // it fills what it can, and another type may use these names otherwise
	switch r.Type {
	case "config.policy":
		at := section{r.Config, r.Section}
		if c.held[at] == nil {
			c.held[at] = &heldSection{parts: map[int]bool{}, of: r.Parts}
		}
		c.held[at].parts[r.Part] = true
		if fallback := r.Settings[r.Section+".fallback"]; fallback != "" {
			c.held[at].fallback = fallback
		}
		return
	case "operator.action":
		r.ID = r.Target
	case "verification.decided":
		c.revisions++
	}
	if r.ID == "" || r.Tenant == "" || c.id != "" && r.ID != c.id {
		c.stray = &Fault{Line: line, Index: index, Reason: notOfReceipt}
		return
	}
	if c.id = r.ID; r.Feature == "" || r.Type != "verification.decided" && r.Config == "" {
		return
	}
	c.used[section{r.Config, "tenants." + r.Tenant}], c.used[section{r.Config, "features." + r.Feature}] = true, true
	for _, signal := range r.Signals {
		c.used[section{r.Config, "providers." + signal.Provider}] = true
	}
}

// check shows that the records are about the verification that the checkpoint names.
func (c *receiptCheck) check(id string) *Fault {
	if c.stray == nil && c.id != id {
		return faultf("the records are not those of the verification that the checkpoint names")
	}
	return c.stray
}

// missingPolicy names the sections that were used and are not here whole, in order.
func (c *receiptCheck) missingPolicy() []string {
	missing := map[string]bool{}
	for at := range c.used {
		if held := c.held[at]; !held.whole() {
			missing[at.name] = true
		} else if standIn := "providers." + held.fallback; held.fallback != "" && !c.held[section{at.config, standIn}].whole() {
			missing[standIn] = true
		}
	}
	return slices.Sorted(maps.Keys(missing))
}
