package peers

import (
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

func TestWhenAConfigCountsAsTheNewerOne(t *testing.T) {
	const s = time.Second
	// Times are how long ago. This process is a fuser with the config "ours".
	ingest := func(hash string, loaded, heard time.Duration) peer {
		return peer{beat: beat{Process: Process{ConfigHash: hash}, Ingest: true}, loaded: time.Now().Add(-loaded), heard: time.Now().Add(-heard)}
	}
	fuser := func(hash string, heard time.Duration) peer {
		p := ingest(hash, time.Hour, heard)
		p.Ingest, p.Fuser = false, true
		return p
	}
	released := func(p peer) peer { p.fromOrders = true; return p }
	for name, c := range map[string]struct {
		others   []peer
		accepted time.Duration
		want     bool
	}{
		"the ingest has loaded it since":         {[]peer{ingest("ours", 5*s, 0)}, 10 * s, true},
		"the ingest has another":                 {[]peer{ingest("other", 5*s, 0)}, 10 * s, false},
		"one of two ingests has another":         {[]peer{ingest("ours", 5*s, 0), ingest("other", time.Hour, 0)}, 10 * s, false},
		"no ingest runs":                         {[]peer{fuser("ours", 0)}, time.Hour, false},
		"the ingest with another has just died":  {[]peer{ingest("ours", time.Hour, 0), ingest("other", 40*s, 20*s)}, 2 * time.Hour, false},
		"it died, and one has loaded ours since": {[]peer{ingest("ours", 10*s, 0), ingest("other", 40*s, 20*s)}, 30 * s, true},
		"it died before we started":              {[]peer{ingest("ours", time.Hour, 0)}, 30 * s, false},
		"it died long ago":                       {[]peer{ingest("ours", time.Hour, 0)}, 2 * rememberFor, true},
		"a fuser has another":                    {[]peer{ingest("ours", 5*s, 0), fuser("other", 0)}, 10 * s, false},
		"that fuser has died":                    {[]peer{ingest("ours", 5*s, 0), fuser("other", 20*s)}, 10 * s, true},
		"a released ingest's orders have ours":   {[]peer{released(ingest("ours", 20*s, 20*s))}, 30 * s, true},
		"a released ingest's have another":       {[]peer{released(ingest("other", 20*s, 20*s))}, 30 * s, false},
	} {
		v := NewView(Deps{ID: "self", Bus: &bus.Bus{}, Config: config.NewLive(&config.Config{Hash: "ours"})})
		for i := range c.others {
			v.others[string(rune('a'+i))] = &c.others[i]
		}
		accepted := time.Now().Add(-c.accepted)
		if v.Confirmed(Whole, accepted) {
			t.Errorf("%s: it is confirmed before anybody could be heard", name)
		}
		v.listening = time.Now().Add(-time.Hour)
		if got := v.Confirmed(Whole, accepted); got != c.want {
			t.Errorf("%s: confirmed is %v", name, got)
		}
	}
}

func TestOnlyOtherEndpointsCallForAHandover(t *testing.T) {
	configOf := func(hash string, webhooks ...config.Webhook) *config.Config {
		return &config.Config{Hash: hash, Tenants: map[string]*config.Tenant{"acme": {Name: "acme", Webhooks: webhooks}}}
	}
	ours := configOf("ours", config.Webhook{Name: "main", Events: []string{"call.completed"}})
	withGlobex := configOf("another tenant", ours.Tenants["acme"].Webhooks...)
	withGlobex.Tenants["globex"] = &config.Tenant{Name: "globex"}
	for theirs, want := range map[*config.Config]bool{
		withGlobex: false,
		configOf("other weights", ours.Tenants["acme"].Webhooks...): false,
		configOf("other events", config.Webhook{Name: "main"}):      true,
		configOf("no webhook"): true,
	} {
		v := NewView(Deps{ID: "self", Bus: &bus.Bus{}, Config: config.NewLive(ours)})
		announced := NewView(Deps{ID: "a", Bus: &bus.Bus{}, Config: config.NewLive(theirs)}).self.beat
		announced.Ingest = true
		msg, err := beatFormat.Encode(subject, announced)
		if err != nil {
			t.Fatal(err)
		}
		v.hear(msg)
		v.others["a"].heard = time.Now().Add(-time.Millisecond)
		if got := v.MayLack(ours, "acme", time.Now()); got != want {
			t.Errorf("%s: a handover is needed: %v", theirs.Hash, got)
		}
		if v.SawOrder("a", "not announced yet", time.Now()); !v.MayLack(ours, "acme", time.Now()) {
			t.Errorf("%s: an order under an unknown config needs no handover", theirs.Hash)
		}
	}
}
