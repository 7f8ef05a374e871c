package fuser

import (
	"errors"
	"io"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

// target is a provider as it is called for some countries.
type target struct {
	carrier.Adapter
	timeout        time.Duration
	ownCredentials bool
	metrics        *providerMetrics
	variants       *variants
	// provider is the whole of its config, with the prices.
	provider *config.Provider

	// settings are what the adapter was made from, and err is why none could be.
	settings config.Provider
	err      error
}

// targets are those of one config.
type targets struct {
	config *config.Config
	bySite map[*config.Site]*target
}

// adapters resolves the targets once for each config. An adapter whose settings a
// reload leaves alone is kept, with its connections and tokens.
type adapters struct {
	config  *config.Live
	metrics *metrics

	mu      sync.Mutex // held to replace current
	current atomic.Pointer[targets]
}

func newAdapters(cfg *config.Live, m *metrics) *adapters {
	a := &adapters{config: cfg, metrics: m}
	a.current.Store(&targets{})
	a.resolve()
	return a
}

func (a *adapters) get(provider, country string) (*target, error) {
	all := a.current.Load()
	if all.config != a.config.Get() {
		all = a.resolve()
	}
	p := all.config.Providers[provider]
	if p == nil {
		return nil, errors.New("this fuser's config does not have it")
	}
	t := all.bySite[p.SiteFor(country)]
	return t, t.err
}

func (a *adapters) resolve() *targets {
	a.mu.Lock()
	defer a.mu.Unlock()
	old, cfg := a.current.Load(), a.config.Get()
	if old.config == cfg {
		return old
	}
	unused := map[*target]bool{}
	for _, t := range old.bySite {
		unused[t] = true
	}
	all := &targets{config: cfg, bySite: map[*config.Site]*target{}}
	for _, p := range cfg.Providers {
		metrics := a.metrics.ofProvider(cfg, p.Name)
		sites := map[*config.Site]bool{&p.Site: true}
		for country := range p.Countries {
			sites[p.SiteFor(country)] = true
		}
		for site := range sites {
			t := &target{provider: p, timeout: p.Timeout, ownCredentials: site.OwnCredentials, metrics: metrics, settings: adapterSettings(p, site)}
			if !t.takeOver(unused) {
				t.Adapter, t.err = vendors.New(p, site)
				t.variants = &variants{}
			}
			all.bySite[site] = t
		}
	}
	a.current.Store(all)
	for t := range unused {
		t.close()
	}
	return all
}

// adapterSettings leaves out what is known not to concern an adapter, so that a
// setting that is added later counts as a change.
func adapterSettings(p *config.Provider, site *config.Site) config.Provider {
	s := *p
	s.Site, s.Weight, s.Fallback, s.Countries, s.Breaker = *site, 0, "", nil, config.Breaker{}
	s.Variables, s.Tariff, s.DailyBudget = nil, config.Tariff{}, 0
	return s
}

// takeOver takes the adapter of an unused target with the same settings, if there is one.
func (t *target) takeOver(unused map[*target]bool) bool {
	for old := range unused {
		if old.err == nil && reflect.DeepEqual(&old.settings, &t.settings) {
			t.Adapter, t.variants = old.Adapter, old.variants
			delete(unused, old)
			return true
		}
	}
	return false
}

func (a *adapters) close() {
	for _, t := range a.current.Load().bySite {
		t.close()
	}
}

// close drops idle connections; calls under way finish.
func (t *target) close() {
	t.variants.close()
	closeAdapter(t.Adapter)
}

func closeAdapter(adapter carrier.Adapter) {
	if closer, ok := adapter.(io.Closer); ok {
		_ = closer.Close() // dropping idle connections cannot fail
	}
}
