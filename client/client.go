// Package client is the Go client of Fuseline, over HTTP or NATS.
//
// Every request for work has an id, made here if the caller gave none, and keeps
// it through retries, so the service does the work once however often it is
// asked. A 429, 502, 503 or 504, a lost connection and a NATS subject with no
// responders are retried; any other failure is returned at once.
//
// A verdict of any decision, "deny" included, is a result and not an error.
// An error means that there is no verdict: never treat it as "allow".
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/streams"
)

const (
	defaultRetryFor       = 30 * time.Second
	defaultAttemptTimeout = 5 * time.Second
)

// Config says how to reach the service. It needs Key, and URLs or NATS.
type Config struct {
	// Key is the tenant's API key.
	Key string
	// URLs are base URLs, such as https://fuseline.example.com. Requests take
	// turns among them, and pass over one that has just failed.
	URLs []string
	// NATS, when set, carries every request that has a subject: all but
	// GetCall and Feedback. The connection remains the caller's to close.
	NATS *nats.Conn
	// HTTPClient replaces the client's own, for a private CA for example.
	HTTPClient *http.Client
	// RetryFor is how long after a request began a retry may still start.
	// Zero means 30 seconds, and a negative value turns retries off. The
	// request's context can end it sooner.
	RetryFor time.Duration
	// AttemptTimeout is how long one attempt waits for its answer, on top of
	// the request's DeadlineMS. Zero means 5 seconds.
	AttemptTimeout time.Duration
}

// Client talks to one Fuseline service. It is safe for concurrent use, and
// meant to be shared: its requests pool their connections and retry budget.
type Client struct {
	http, nats     transport // nil when not configured
	retryFor       time.Duration
	attemptTimeout time.Duration
	budget         *budget
	closeIdle      func()
}

// New checks the configuration. It makes no connection.
func New(config Config) (*Client, error) {
	key := strings.TrimSpace(config.Key) // a key read from a file ends in a newline
	switch {
	case key == "":
		return nil, errors.New("fuseline: no API key was given")
	case strings.ContainsFunc(key, unicode.IsControl):
		return nil, errors.New("fuseline: the API key has a control character in it")
	case len(config.URLs) == 0 && config.NATS == nil:
		return nil, errors.New("fuseline: neither a URL nor a NATS connection was given")
	case config.AttemptTimeout < 0:
		return nil, errors.New("fuseline: AttemptTimeout is negative")
	}
	c := &Client{
		retryFor:       cmp.Or(config.RetryFor, defaultRetryFor),
		attemptTimeout: cmp.Or(config.AttemptTimeout, defaultAttemptTimeout),
		budget:         newBudget(),
		closeIdle:      func() {},
	}
	if config.NATS != nil {
		c.nats = &natsTransport{conn: config.NATS, authorization: "Bearer " + key}
	}
	if len(config.URLs) > 0 {
		if config.HTTPClient == nil {
			config.HTTPClient = newHTTPClient()
			c.closeIdle = config.HTTPClient.CloseIdleConnections
		}
		overHTTP, err := newHTTPTransport(config.HTTPClient, config.URLs, "Bearer "+key)
		if err != nil {
			return nil, err
		}
		c.http = overHTTP
	}
	return c, nil
}

// Close closes the idle connections that the client opened.
func (c *Client) Close() { c.closeIdle() }

// Verify asks about a number and waits for the verdict.
func (c *Client) Verify(ctx context.Context, req streams.Request) (*streams.Verdict, error) {
	req.ID = orNewID(req.ID)
	return c.verdict(ctx, operation{
		id: req.ID, message: req, subject: streams.SubjectVerify,
		method: http.MethodPost, path: "/v1/verifications",
		deadline: time.Duration(max(req.DeadlineMS, 0)) * time.Millisecond,
	})
}

// Submit stores a request and returns its id without waiting. The verdict
// comes by Get, by webhook and on the tenant's verdict subject.
func (c *Client) Submit(ctx context.Context, req streams.Request) (id string, err error) {
	req.ID = orNewID(req.ID)
	return c.accept(ctx, operation{
		id: req.ID, message: req, subject: streams.SubjectSubmit,
		method: http.MethodPost, path: "/v1/verifications", async: true,
	})
}

// Get returns the newest revision of a verdict, or ErrPending while the
// request is stored but not yet decided.
func (c *Client) Get(ctx context.Context, id string) (*streams.Verdict, error) {
	return c.verdict(ctx, operation{
		id: id, message: streams.Lookup{ID: id}, subject: streams.SubjectGet,
		method: http.MethodGet, path: "/v1/verifications/" + pathSegment(id),
	})
}

// Revoke reports that a user's sessions were revoked, and returns the
// revocation's id once it is stored. The key needs class p0.
func (c *Client) Revoke(ctx context.Context, revocation streams.Revocation) (id string, err error) {
	revocation.ID = orNewID(revocation.ID)
	return c.accept(ctx, operation{
		id: revocation.ID, message: revocation, subject: streams.SubjectRevoke,
		method: http.MethodPost, path: "/v1/revocations",
	})
}

// Call asks for a voice call, and returns its id once it is stored.
func (c *Client) Call(ctx context.Context, call streams.CallRequest) (id string, err error) {
	call.ID = orNewID(call.ID)
	return c.accept(ctx, operation{
		id: call.ID, message: call, subject: streams.SubjectCall,
		method: http.MethodPost, path: "/v1/calls",
	})
}

// GetCall returns how far a call has come. It needs Config.URLs.
func (c *Client) GetCall(ctx context.Context, id string) (*streams.Call, error) {
	var call streams.Call
	if err := c.do(ctx, operation{id: id, method: http.MethodGet, path: "/v1/calls/" + pathSegment(id)}, &call); err != nil {
		return nil, err
	}
	return &call, nil
}

// Feedback reports whether a verification turned out to be fraud or genuine.
// It needs Config.URLs.
func (c *Client) Feedback(ctx context.Context, id string, feedback streams.Feedback) error {
	return c.do(ctx, operation{
		id: id, message: feedback,
		method: http.MethodPost, path: "/v1/verifications/" + pathSegment(id) + "/feedback",
	}, nil)
}

func (c *Client) accept(ctx context.Context, op operation) (string, error) {
	if err := c.do(ctx, op, &streams.Accepted{}); err != nil {
		return "", err
	}
	return op.id, nil
}

func (c *Client) verdict(ctx context.Context, op operation) (*streams.Verdict, error) {
	var verdict streams.Verdict
	if err := c.do(ctx, op, &verdict); err != nil {
		return nil, err
	}
	if verdict.Decision == "" {
		return nil, &Error{ID: op.id, Err: ErrPending}
	}
	return &verdict, nil
}

// do carries out an operation, and decodes its answer into result unless that is nil.
func (c *Client) do(ctx context.Context, op operation, result any) error {
	answer, err := c.exchange(ctx, op)
	if err == nil && result != nil {
		err = decodeAnswer(answer, op, result)
	}
	if err != nil {
		return &Error{ID: op.id, Err: err}
	}
	return nil
}

func (c *Client) exchange(ctx context.Context, op operation) ([]byte, error) {
	via := c.http
	if c.nats != nil && op.subject != "" {
		via = c.nats
	}
	if via == nil {
		return nil, fmt.Errorf("this request has no NATS subject, so it needs Config.URLs: %w", errors.ErrUnsupported)
	}
	if op.id == "" && op.answerHas == "" {
		return nil, streams.NewProblem(streams.CodeInvalidRequest, "id is required")
	}
	body, err := op.encode()
	if err != nil {
		return nil, err
	}
	return c.retry(ctx, via.routes(), func(ctx context.Context) ([]byte, error) {
		attempt, cancel := context.WithTimeout(ctx, c.attemptTimeout+op.deadline)
		defer cancel()
		return via.send(attempt, op, body)
	})
}

// decodeAnswer checks what the answer is about, so that a 200 from some other
// server is not taken for the service's word.
func decodeAnswer(answer []byte, op operation, result any) error {
	if !op.answeredBy(answer) {
		return errors.New("the answer is not about this request: check that the URL is Fuseline's public listener")
	}
	if err := json.Unmarshal(answer, result); err != nil {
		return fmt.Errorf("read the answer: %w", err)
	}
	return nil
}

func orNewID(id string) string {
	if id == "" {
		return rand.Text()
	}
	return id
}
