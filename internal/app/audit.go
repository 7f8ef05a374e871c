package app

import "context"

func (w *wiring) wireAudit(context.Context) error { return nil }
