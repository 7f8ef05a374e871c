package deliver

import (
	"context"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/revocation"
)

// PushSecurityEvent stores an event's delivery to one CAEP receiver, unless it is
// stored already.
func (e *Engine) PushSecurityEvent(ctx context.Context, receiverID string, event revocation.SecurityEvent) error {
	to := e.endpoints().byID[receiverID]
	if to == nil {
		return fmt.Errorf("a reload has just removed %s", receiverID)
	}
	return e.enqueue(ctx, to, securityEventOf(event))
}

func securityEventOf(event revocation.SecurityEvent) delivery {
	return delivery{ID: event.ID, Type: event.Type, Event: event.RevocationID, CreatedAt: event.At, Body: event.Claims}
}

// caepSender pushes security events to one receiver.
type caepSender struct {
	receiver    config.Receiver
	transmitter *revocation.Transmitter
}

func (s caepSender) request(ctx context.Context, d *delivery) (request, error) {
	header, token, err := s.transmitter.Sign(ctx, s.receiver, d.Body)
	return request{url: s.receiver.URL, header: header, body: token}, err
}

func (caepSender) refusal(status int, body []byte) string { return revocation.Refusal(status, body) }

func (s caepSender) samples(now time.Time) ([]delivery, error) {
	event, err := s.transmitter.TestEvent(s.receiver, now)
	return []delivery{securityEventOf(event)}, err
}
