package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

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

// readProblem reads the body of a refusal. If that is no Problem, as a proxy's
// error page is not, it makes one from the status.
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
