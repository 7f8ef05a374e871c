package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"
)

type natsTransport struct {
	conn          *nats.Conn
	authorization string
}

func (*natsTransport) routes() int { return 1 }

func (t *natsTransport) send(ctx context.Context, op operation, body []byte) ([]byte, error) {
	// A request left in the reconnect buffer could be sent after its caller gave up.
	if t.conn.IsReconnecting() {
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, nats.ErrConnectionReconnecting)
	}
	reply, err := t.conn.RequestMsgWithContext(ctx, &nats.Msg{
		Subject: op.subject, Data: body, Header: nats.Header{"Authorization": {t.authorization}},
	})
	switch {
	case errors.Is(err, nats.ErrConnectionClosed), errors.Is(err, nats.ErrConnectionDraining), errors.Is(err, nats.ErrMaxPayload):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	if code := reply.Header.Get(micro.ErrorCodeHeader); code != "" {
		status, _ := strconv.Atoi(code) // only a stand-in for the body's own
		return nil, readProblem(status, reply.Data)
	}
	return reply.Data, nil
}
