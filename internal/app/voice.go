package app

import (
	"context"

	"github.com/fuseline/fuseline/internal/voice"
)

// wireVoice runs even with no routes configured, since a reload may add some.
func (w *wiring) wireVoice(ctx context.Context) error {
	if w.ingest != nil {
		desk, err := patiently(ctx, w, func() (*voice.Desk, error) { return voice.NewDesk(ctx, w.env, w.jobs) })
		if err != nil {
			return err
		}
		w.ingest.ServeCalls(desk)
	}
	if w.runner != nil {
		w.add(stageWork, "calls", voice.NewDriver(w.env, w.jobs, w.runner, w.view, w.webhooks).Run)
	}
	return nil
}
