package app

import "context"

func (w *wiring) wireConsole(context.Context) error { return nil }
