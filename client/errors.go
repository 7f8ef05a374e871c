package client

import (
	"errors"
	"net/http"

	"github.com/fuseline/fuseline/streams"
)

// ErrPending is what Get gives for a request that has no verdict yet.
var ErrPending = errors.New("accepted, and not yet decided")

// ErrNoAnswer marks a failure to hear from the service at all. The request
// may have been stored even so.
var ErrNoAnswer = errors.New("no answer from the service")

// Error is the type of every error that a request returns. When the service
// refused the request, errors.As finds its *streams.Problem inside.
type Error struct {
	// ID is the request's id. Sending the same request with it, from any
	// process, never repeats work that was done. Search, Feed and Erase have none.
	ID string
	// Err is why the last attempt failed, with the context's error if it ended.
	Err error
}

func (e *Error) Error() string { return "fuseline: " + e.Err.Error() }

// Unwrap returns Err.
func (e *Error) Unwrap() error { return e.Err }

// Temporary reports whether the same request may succeed later.
func (e *Error) Temporary() bool { return retryable(e.Err) || errors.Is(e.Err, ErrPending) }

func retryable(err error) bool {
	switch statusOf(err) {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	default:
		return errors.Is(err, ErrNoAnswer)
	}
}

// statusOf is the status of a refusal, and 0 for any other error.
func statusOf(err error) int {
	if problem, ok := errors.AsType[*streams.Problem](err); ok {
		return problem.Status
	}
	return 0
}
