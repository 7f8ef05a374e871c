package rig

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/health"
)

// Breaker is a breaker as the operator API gives it.
type Breaker struct {
	health.Key
	State health.State
	Since time.Time
}

// Order acts on a breaker through the operator API, and gives it as it then is.
func (r *Rig) Order(ctx context.Context, action health.Action, key health.Key) (Breaker, error) {
	body := fmt.Sprintf(`{"provider": %q, "country": %q, "reason": "benchmark"}`, key.Provider, key.Country)
	answer, err := fetch(ctx, http.MethodPost, "http://"+r.admin+"/admin/v1/breakers/"+string(action), body)
	var receipt struct {
		Applied bool
		Breaker Breaker
	}
	if err == nil {
		err = json.Unmarshal(answer, &receipt)
	}
	if err == nil && !receipt.Applied {
		err = fmt.Errorf("no fuser acted on %s for %s", action, key)
	}
	return receipt.Breaker, err
}

// OpenBreakers lists those that are open now.
func (r *Rig) OpenBreakers(ctx context.Context) (open []health.Key, err error) {
	answer, err := fetch(ctx, http.MethodGet, "http://"+r.admin+"/admin/v1/breakers", "")
	var list struct{ Breakers []Breaker }
	if err == nil {
		err = json.Unmarshal(answer, &list)
	}
	for _, b := range list.Breakers {
		if b.State == health.Open {
			open = append(open, b.Key)
		}
	}
	return open, err
}

// AwaitInFusers returns once every fuser's metrics show the breaker open, or closed.
func (r *Rig) AwaitInFusers(ctx context.Context, b Breaker) error {
	value := 0
	if b.State == health.Open {
		value = 2
	}
	line := fmt.Appendf(nil, "fuseline_breaker_state{country=%q,provider=%q} %d\n", b.Country, b.Provider, value)
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var fusers errgroup.Group
	asked := false
	for _, p := range r.processes {
		if filepath.Base(p.command[0]) != "fuser" {
			continue
		}
		asked = true
		fusers.Go(func() error {
			for {
				metrics, err := fetch(ctx, http.MethodGet, strings.TrimSuffix(p.readyURL, "readyz")+"metrics", "")
				if err != nil || bytes.Contains(metrics, line) {
					return err
				}
			}
		})
	}
	if !asked {
		return errors.New("the setup has no fuser")
	}
	return fusers.Wait()
}
