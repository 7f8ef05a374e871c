package bus

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// AttemptTimeout is how long one exchange with JetStream is waited for. A
// request sent to a leader that has just died is never answered.
const AttemptTimeout = 2 * time.Second

// Persist runs try, each time under AttemptTimeout, until it succeeds or ctx
// ends. It gives up at once on an error that is Settled.
func Persist(ctx context.Context, try func(context.Context) error) error {
	for wait := 20 * time.Millisecond; ; wait = min(2*wait, 500*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, AttemptTimeout)
		err := try(attempt)
		cancel()
		if Settled(err) || !Pause(ctx, wait) {
			return err
		}
	}
}

// Settled reports whether trying again cannot change a result.
func Settled(err error) bool {
	return err == nil || errors.Is(err, ErrConflict) || errors.Is(err, ErrNotFound) || errors.Is(err, ErrNewerFormat)
}

// Transient reports whether err is one that NATS gives while it is away or
// electing, so that the same thing may succeed later.
func Transient(err error) bool {
	if _, refused := errors.AsType[*jetstream.APIError](err); refused {
		return true
	}
	return slices.ContainsFunc([]error{
		ErrNotStored, ErrConflict, context.DeadlineExceeded, nats.ErrTimeout, nats.ErrNoResponders,
		nats.ErrReconnectBufExceeded, nats.ErrConnectionReconnecting, nats.ErrDisconnected, nats.ErrHeadersNotSupported,
		jetstream.ErrNoStreamResponse, jetstream.ErrJetStreamNotEnabled, jetstream.ErrStreamNotFound, jetstream.ErrStreamNameAlreadyInUse,
		jetstream.ErrBucketExists, jetstream.ErrBucketNotFound,
	}, func(known error) bool { return errors.Is(err, known) })
}
