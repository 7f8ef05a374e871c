package app

import "context"

func (w *wiring) wireDelivery(context.Context) error { return nil }

type deliveryParts struct{}
