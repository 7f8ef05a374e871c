package app

import "context"

func (w *wiring) wireOpenAPI(context.Context) error { return nil }
