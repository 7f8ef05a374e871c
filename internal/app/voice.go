package app

import "context"

func (w *wiring) wireVoice(context.Context) error { return nil }
