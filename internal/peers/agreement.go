package peers

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

// Part is how much of a config two processes must share in order to agree.
type Part int

// The parts.
const (
	Whole Part = iota
	// Endpoints are the tenants, their webhooks and CAEP receivers, and the alert channels.
	Endpoints
)

// tenantGroups bounds an announcement, which has a digest for each group and not for each tenant.
const tenantGroups = 64

// groupOf gives a tenant's group, or with no tenant that of the alert channels.
func groupOf(tenant string) uint32 { return crc32.ChecksumIEEE([]byte(tenant)) % tenantGroups }

// endpointDigests gives the digest of the part Endpoints, and that of each group that has any.
func endpointDigests(cfg *config.Config) (all string, byGroup map[uint32]string) {
	lines := map[uint32][]string{}
	add := func(tenant string, words ...any) {
		lines[groupOf(tenant)] = append(lines[groupOf(tenant)], fmt.Sprintln(words...))
	}
	for _, t := range cfg.Tenants {
		add(t.Name, "tenant", t.Name)
		for _, w := range t.Webhooks {
			add(t.Name, "webhook", t.Name, w.Name, w.Events, w.Decisions)
		}
		for _, r := range t.CAEP {
			add(t.Name, "caep", t.Name, r.Name)
		}
	}
	for _, a := range cfg.Alerts {
		add("", "alert", a.Name)
	}
	byGroup = map[uint32]string{}
	for group, own := range lines {
		slices.Sort(own)
		byGroup[group] = bus.Hash(own...)
	}
	return bus.Hash(slices.Sorted(maps.Values(byGroup))...), byGroup
}

// digest names a part of a process's config. An order tells only that of the whole.
func (p *peer) digest(part Part) string {
	if part == Whole {
		return p.ConfigHash
	}
	return cmp.Or(p.Endpoints, p.ConfigHash)
}

func (p *peer) has(digest string) bool { return digest == p.ConfigHash || digest == p.Endpoints }

// Has reports whether a config's hash, or the digest of a part, is that of the config in force here.
func (v *View) Has(digest string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.update()
	return v.self.has(digest)
}

// Replaced reports whether this process ran a config and has replaced it since a time.
// Its own is then the newer one.
func (v *View) Replaced(configHash string, since time.Time) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.update()
	left, ran := v.left[configHash]
	return ran && !left.Before(since)
}

// differsFor reports whether another ingest or fuser may have other endpoints for a tenant.
// A change for one tenant must not make a handover of every other tenant's events.
func (v *View) differsFor(tenant string) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	rivals, group := v.rivals(v.update(), Endpoints), groupOf(tenant)
	if len(rivals) == 0 {
		return false
	}
	for _, p := range v.others {
		if slices.Contains(rivals, p.digest(Endpoints)) && (p.Groups == nil || p.Groups[group] != v.self.Groups[group]) {
			return true
		}
	}
	return false
}

// Agreed reports whether no other ingest or fuser differs in a part. It errs towards "no"
// just after a start or an outage of NATS, when not all of them have been heard.
func (v *View) Agreed(part Part) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.agreed(v.update(), part)
}

// Confirmed reports whether a part of this process's config is known to be no older than the
// one under which some work was accepted, so that what it lacks was really removed. For that,
// all processes must agree on it, and an ingest must run it. That ingest must have loaded it
// since the work was accepted, unless that was so long ago that no other can be restarting.
func (v *View) Confirmed(part Part, accepted time.Time) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	now := v.update()
	loaded := v.ingestLoaded(now, part)
	return v.agreed(now, part) && !loaded.IsZero() && (!loaded.Before(accepted) || now.Sub(accepted) > rememberFor)
}

func (v *View) agreed(now time.Time, part Part) bool {
	return v.hasListened(now) && len(v.rivals(now, part)) == 0
}

// rivals gives the digests of a part that differ from ours, and may be newer.
func (v *View) rivals(now time.Time, part Part) (digests []string) {
	loaded := v.ingestLoaded(now, part)
	for _, p := range v.others {
		if v.self.has(p.digest(part)) || slices.Contains(digests, p.digest(part)) {
			continue
		}
		// An ingest that has gone counts until another has loaded our config after it.
		if p.Fuser && p.running(now) || p.Ingest && (p.running(now) && !p.fromOrders || loaded.Before(p.heard)) {
			digests = append(digests, p.digest(part))
		}
	}
	slices.Sort(digests)
	return digests
}

// ingestLoaded is when a running ingest last loaded a config with our part, or zero if none has it.
func (v *View) ingestLoaded(now time.Time, part Part) (latest time.Time) {
	if v.self.Ingest {
		latest = v.self.loaded
	}
	for _, p := range v.others {
		if p.Ingest && (p.running(now) || p.fromOrders) && v.self.has(p.digest(part)) && p.loaded.After(latest) {
			latest = p.loaded
		}
	}
	return latest
}
