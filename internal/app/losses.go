package app

import (
	"context"
	"path/filepath"

	"github.com/fuseline/fuseline/internal/loss"
)

func (w *Wiring) wireLosses(ctx context.Context) error {
	deps := loss.Deps{Bus: w.Bus, Log: w.Log, Metrics: w.Metrics}
	for _, role := range w.process.options.Roles {
		if role.MarksFile != "" && deps.File == "" {
			deps.File = filepath.Join(w.DataDir, role.MarksFile)
		}
	}
	w.Losses = loss.NewMonitor(deps)
	if err := w.Prepare(ctx, w.Losses.Prepare); err != nil {
		return err
	}
	w.Add(StageLast, "losses", w.Losses.Run)
	return nil
}
