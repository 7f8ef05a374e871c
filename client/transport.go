package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/streams"
)

// operation is one request, in the terms of both transports.
type operation struct {
	id           string
	answerHas    string // for a request with no id, a field that its answer must have
	message      any
	subject      string // empty when only HTTP offers it
	method, path string
	async        bool
	deadline     time.Duration // that the service was given
}

func (op operation) encode() ([]byte, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // escapes would count against the size limits
	if err := encoder.Encode(op.message); err != nil {
		return nil, fmt.Errorf("encode the request: %w", err)
	}
	return body.Bytes(), nil
}

func (op operation) answeredBy(answer []byte) bool {
	if op.answerHas != "" {
		var fields map[string]json.RawMessage
		return json.Unmarshal(answer, &fields) == nil && fields[op.answerHas] != nil
	}
	var about streams.Lookup
	return json.Unmarshal(answer, &about) == nil && about.ID == op.id
}

type transport interface {
	// send makes one attempt. A refusal is a *streams.Problem, and a silence
	// that may pass wraps ErrNoAnswer.
	send(ctx context.Context, op operation, body []byte) ([]byte, error)
	// routes is how many different ways send has to reach the service.
	routes() int
}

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

// readProblem also makes a Problem of a proxy's error page.
func readProblem(status int, body []byte) *streams.Problem {
	var problem streams.Problem
	if json.Unmarshal(body, &problem) == nil && problem.Code != "" && problem.Status != 0 {
		return &problem
	}
	code := "unexpected_response"
	switch status {
	case http.StatusTooManyRequests:
		code = streams.CodeRateLimited
	case http.StatusBadGateway, http.StatusServiceUnavailable:
		code = streams.CodeUnavailable
	case http.StatusGatewayTimeout:
		code = streams.CodeTimeout
	}
	title := http.StatusText(status)
	return &streams.Problem{
		Title: title, Status: status, Code: code,
		Detail: fmt.Sprintf("got %d %s from something other than Fuseline's API", status, title),
	}
}
