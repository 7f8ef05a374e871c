package app

import (
	"context"
	"math"
	"net/http"
	"time"

	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

// unbounded is above any limits, so a shrink from it lowers every limit to the config's.
var unbounded = bus.Limits{Replicas: math.MaxInt}

// setUpAtStart lowers no limit, unless the server is this process's own.
func (p *Process) setUpAtStart(ctx context.Context) error {
	cfg := p.config.Get()
	if err := p.setUpStreams(ctx, cfg); err != nil {
		return err
	}
	if p.broker != nil {
		_, err := p.shrink(ctx, unbounded, cfg, "restart")
		return err
	}
	p.warnOfLimits(cfg)
	return nil
}

// setUpAtReload lowers only the limits that the reload itself lowers. A process whose file
// has been wrong from the start deletes nothing when it is reloaded for some other reason.
func (p *Process) setUpAtReload(ctx context.Context, old, cfg *config.Config) error {
	if err := p.setUpStreams(ctx, cfg); err != nil {
		return err
	}
	if _, err := p.shrink(ctx, limitsOf(old), cfg, "reload"); err != nil {
		return err
	}
	p.warnOfLimits(cfg)
	return nil
}

func (p *Process) warnOfLimits(cfg *config.Config) {
	for _, cut := range p.bus.Limits().Cuts(limitsOf(cfg)) {
		p.log.Warn("the config asks for less than the fleet keeps, and nothing is shrunk: mend the file, or run `fuseline shrink`", "limit", cut)
	}
}

// shrinkTimeout lets a busy cluster take replicas from every stream, one after another.
const shrinkTimeout = time.Minute

func (p *Process) shrink(ctx context.Context, from bus.Limits, cfg *config.Config, cause string) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, shrinkTimeout)
	defer cancel()
	return p.bus.Shrink(ctx, from, limitsOf(cfg), func(cuts []string) error {
		p.log.Warn("the fleet's limits are lowered, and what is beyond them is deleted", "cause", cause, "limits", cuts)
		return p.bus.Record(ctx, "", records.TypeStorageShrunk, time.Now(), records.StorageShrunk{Cause: cause, Process: p.id, ConfigHash: cfg.Hash, Changes: cuts})
	})
}

func (p *Process) serveShrink(w http.ResponseWriter, r *admin.Request) error {
	var order admin.ShrinkOrder
	if err := r.Decode(&order); err != nil {
		return err
	}
	p.reloading.Lock()
	defer p.reloading.Unlock()
	cfg := p.config.Get()
	var cuts []string
	var err error
	if order.DryRun {
		err = p.bus.RefreshLimits(r.Context())
		cuts = p.bus.Limits().Cuts(limitsOf(cfg))
	} else if err = r.Audit(records.Operator{Action: "storage.shrink", Reason: order.Reason}); err == nil {
		cuts, err = p.shrink(context.WithoutCancel(r.Context()), unbounded, cfg, "operator")
		admin.AllowStall(w)
	}
	if err != nil {
		return err
	}
	wire.WriteJSON(w, http.StatusOK, admin.Shrunk{Changes: append([]string{}, cuts...)})
	return nil
}
