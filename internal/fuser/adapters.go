package fuser

import (
	"errors"
	"io"
	"sync"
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
}

// adapters makes targets as they are needed, and anew after a reload.
type adapters struct {
	mu      sync.Mutex
	config  *config.Config
	targets map[*config.Site]*target
}

func (a *adapters) get(cfg *config.Config, provider, country string) (*target, error) {
	p := cfg.Providers[provider]
	if p == nil {
		return nil, errors.New("this fuser's config does not have it")
	}
	site := p.SiteFor(country)

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.config != cfg {
		a.closeAll()
		a.config, a.targets = cfg, map[*config.Site]*target{}
	}
	if t := a.targets[site]; t != nil {
		return t, nil
	}
	adapter, err := vendors.New(p, site)
	if err != nil {
		return nil, err
	}
	a.targets[site] = &target{Adapter: adapter, timeout: p.Timeout, ownCredentials: site.OwnCredentials}
	return a.targets[site], nil
}

func (a *adapters) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closeAll()
}

// closeAll drops idle connections; calls under way finish.
func (a *adapters) closeAll() {
	for _, t := range a.targets {
		if closer, ok := t.Adapter.(io.Closer); ok {
			_ = closer.Close() // dropping idle connections cannot fail
		}
	}
}
