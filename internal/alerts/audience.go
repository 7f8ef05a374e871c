package alerts

import (
	"cmp"
	"slices"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

// Audience says which channels hear of one incident. A channel joins with the first
// notice that passes its filter, and then gets every later one, whatever becomes of the
// severity or the filter. A nil Audience, as an earlier release leaves, has every channel.
type Audience struct {
	Channels []member `json:"channels,omitempty"`
	// Elsewhere has the first notice of each sort that was also offered to the
	// channels of other processes' configs.
	Elsewhere []offer `json:"elsewhere,omitempty"`
}

// member is a channel that the config had when a notice was made.
type member struct {
	Name string `json:"name"`
	// Address is a hash. With it a channel is known again under another name.
	Address string `json:"address"`
	// First is the id of its first notice, or fromTheStart. It is empty if it has had none.
	First string `json:"first,omitempty"`
	// Offers is how many of Elsewhere came before it was last listed. A process that
	// lacks this channel may have made later ones.
	Offers int `json:"offers,omitempty"`
}

const fromTheStart = "start"

// offer is as much of a notice as a filter reads.
type offer struct {
	ID       string `json:"id"`
	Severity string `json:"severity"`
	Drill    bool   `json:"drill,omitempty"`
}

func addressOf(c config.Alert) string {
	return bus.Hash(c.URL.Reveal(), c.RoutingKey.Reveal(), c.APIKey.Reveal())
}

// With returns the audience of n, given a, which is that of the notice before.
// otherConfigs says that n will also be offered to channels that are not among these.
func (a *Audience) With(n Notice, channels []config.Alert, otherConfigs bool) *Audience {
	if n.Status == StatusFiring {
		a = &Audience{}
	}
	if a == nil {
		return nil
	}
	joins := n.Status != StatusResolved
	next := &Audience{Channels: slices.Clone(a.Channels), Elsewhere: slices.Clone(a.Elsewhere)}
	if joins && otherConfigs && !slices.ContainsFunc(a.Elsewhere, func(o offer) bool { return o.Severity == n.Severity && o.Drill == n.Drill }) {
		next.Elsewhere = append(next.Elsewhere, offer{n.ID, n.Severity, n.Drill})
	}
	for _, c := range channels {
		m := member{Name: c.Name, Address: addressOf(c), First: cmp.Or(a.first(c), a.inherited(c, channels)), Offers: len(next.Elsewhere)}
		if joins && m.First == "" && c.Takes(n.Severity, n.Drill) {
			m.First = n.ID
		}
		next.Channels = append(slices.DeleteFunc(next.Channels, func(old member) bool { return old.Name == m.Name }), m)
	}
	return next
}

// NoticeFor gives n as a channel is to get it, or false if that is not in the audience.
// For a channel that joins late, an update is the incident's start.
func (a *Audience) NoticeFor(c config.Alert, n Notice) (Notice, bool) {
	first := a.first(c)
	if first == n.ID {
		n.Status = StatusFiring
	}
	return n, first != ""
}

// first gives the id of a channel's first notice, as member.First does, even for one that is not listed.
func (a *Audience) first(c config.Alert) string {
	if a == nil {
		return fromTheStart
	}
	address := addressOf(c)
	for _, same := range []func(member) bool{
		func(m member) bool { return m.Name == c.Name && m.Address == address },
		func(m member) bool { return m.Address == address },
		func(m member) bool { return m.Name == c.Name },
	} {
		if i := slices.IndexFunc(a.Channels, same); i >= 0 {
			return cmp.Or(a.Channels[i].First, firstTaken(c, a.Elsewhere[a.Channels[i].Offers:]))
		}
	}
	if !c.Filtered() {
		return fromTheStart
	}
	return firstTaken(c, a.Elsewhere)
}

func firstTaken(c config.Alert, offers []offer) (id string) {
	for _, o := range offers {
		if c.Takes(o.Severity, o.Drill) {
			return o.ID
		}
	}
	return ""
}

// inherited is the First of a channel that had c's address and has left the config, as when
// two are merged into one. That address has been told of the incident, and must get its end.
func (a *Audience) inherited(c config.Alert, channels []config.Alert) string {
	address := addressOf(c)
	for _, m := range a.Channels {
		stays := func(other config.Alert) bool { return other.Name == m.Name }
		if m.Address == address && m.First != "" && !slices.ContainsFunc(channels, stays) {
			return m.First
		}
	}
	return ""
}
