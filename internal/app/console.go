package app

import "context"

func (w *wiring) wireConsole(context.Context) error {
	if w.options.DemoRoutes != nil {
		w.options.DemoRoutes(w.operator)
	}
	return nil
}
