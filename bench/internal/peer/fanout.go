// Package peer holds the plain Go services that Fuseline is measured beside.
// They make the same three calls through the same adapters and seats, and do
// nothing else: no keys, number parsing, storage, breakers or metrics.
package peer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/streams"
)

// FanOut asks every provider at once.
type FanOut struct {
	providers []provider
	feature   *config.Feature
}

type provider struct {
	*config.Provider
	adapter carrier.Adapter
	seats   chan struct{}
}

// NewFanOut uses the providers of a Fuseline config.
func NewFanOut(cfg *config.Config) (*FanOut, error) {
	f := &FanOut{feature: cfg.Features["default"]}
	for _, p := range cfg.Providers {
		adapter, err := vendors.New(p, &p.Site)
		if err != nil {
			return nil, err
		}
		f.providers = append(f.providers, provider{p, adapter, make(chan struct{}, p.MaxConcurrent)})
	}
	return f, nil
}

// Ask returns a signal from each provider that answered by the feature's
// deadline. As in Fuseline, a call that has a seat by then runs on to its timeout.
func (f *FanOut) Ask(ctx context.Context, phone string) (signals []streams.Signal) {
	waiting, cancel := context.WithTimeout(ctx, f.feature.Deadline)
	defer cancel()
	ended := make(chan streams.Signal, len(f.providers))
	for _, p := range f.providers {
		go func() {
			select {
			case p.seats <- struct{}{}:
				defer func() { <-p.seats }()
			case <-waiting.Done():
				return
			}
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), p.Timeout)
			defer cancel()
			signal := streams.Signal{Provider: p.Name}
			if p.adapter.Lookup(ctx, carrier.Query{Phone: phone, SwapWindow: f.feature.SwapWindow}).Class == carrier.Answered {
				signal.Source = "live"
			}
			ended <- signal
		}()
	}
	for range f.providers {
		select {
		case signal := <-ended:
			if signal.Source != "" {
				signals = append(signals, signal)
			}
		case <-waiting.Done():
			return signals
		}
	}
	return signals
}

// Peak keeps so many fan-outs going, with no service in front, and returns how
// many a second every provider answered. The first quarter of d is a warm-up.
func (f *FanOut) Peak(ctx context.Context, inFlight int, d time.Duration) float64 {
	var workers sync.WaitGroup
	var answered atomic.Int64
	from, to := time.Now().Add(d/4), time.Now().Add(d)
	for worker := range inFlight {
		workers.Go(func() {
			for n := worker; ctx.Err() == nil; n += inFlight {
				live := len(f.Ask(ctx, load.Phone(n)))
				now := time.Now()
				if now.After(to) {
					return
				}
				if live == len(f.providers) && now.After(from) {
					answered.Add(1)
				}
			}
		})
	}
	workers.Wait()
	return float64(answered.Load()) / to.Sub(from).Seconds()
}
