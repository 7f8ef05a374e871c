package streams

import (
	"net/http"
	"time"
)

// The stable codes of a Problem.
const (
	CodeInvalidRequest   = "invalid_request"
	CodeInvalidPhone     = "invalid_phone"
	CodeUnknownFeature   = "unknown_feature"
	CodeCursorExpired    = "cursor_expired" // verdicts after the cursor are no longer kept
	CodeUnauthorized     = "unauthorized"
	CodeClassForbidden   = "class_forbidden"
	CodeFeatureForbidden = "feature_forbidden"
	CodeCountryForbidden = "country_forbidden"
	CodeForbidden        = "forbidden" // an admin token beyond its role or tenants, or a key without history: true
	CodeNotFound         = "not_found"
	CodeMethodNotAllowed = "method_not_allowed"
	CodeIDConflict       = "id_conflict"
	CodeTooLarge         = "too_large"
	CodeRateLimited      = "rate_limited"
	CodeOverloaded       = "overloaded"
	CodeUnavailable      = "unavailable"
	CodeTimeout          = "timeout"
)

var statusOf = map[string]int{
	CodeInvalidRequest:   http.StatusBadRequest,
	CodeInvalidPhone:     http.StatusBadRequest,
	CodeUnknownFeature:   http.StatusBadRequest,
	CodeCursorExpired:    http.StatusBadRequest,
	CodeUnauthorized:     http.StatusUnauthorized,
	CodeClassForbidden:   http.StatusForbidden,
	CodeFeatureForbidden: http.StatusForbidden,
	CodeCountryForbidden: http.StatusForbidden,
	CodeForbidden:        http.StatusForbidden,
	CodeNotFound:         http.StatusNotFound,
	CodeMethodNotAllowed: http.StatusMethodNotAllowed,
	CodeIDConflict:       http.StatusConflict,
	CodeTooLarge:         http.StatusRequestEntityTooLarge,
	CodeRateLimited:      http.StatusTooManyRequests,
	CodeOverloaded:       http.StatusTooManyRequests,
	CodeUnavailable:      http.StatusServiceUnavailable,
	CodeTimeout:          http.StatusGatewayTimeout,
}

// Problem is every error's body, an RFC 9457 problem document.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Code   string `json:"code"`
	Detail string `json:"detail"`
	// Field is the request field at fault.
	Field string `json:"field,omitempty"`
	// ID is the verification to ask for again after a timeout.
	ID string `json:"id,omitempty"`
	// Layer is the limit that refused a request with a 429.
	Layer        string `json:"layer,omitempty"`
	RetryAfterMS int64  `json:"retry_after_ms,omitempty"`
}

// NewProblem makes the Problem for one of the codes.
func NewProblem(code, detail string) *Problem {
	status, ok := statusOf[code]
	if !ok {
		status = http.StatusInternalServerError
	}
	return &Problem{Title: http.StatusText(status), Status: status, Code: code, Detail: detail}
}

func (p *Problem) Error() string { return p.Code + ": " + p.Detail }

// RetryAfter is how long to wait before asking again; zero when not stated.
func (p *Problem) RetryAfter() time.Duration {
	return time.Duration(p.RetryAfterMS) * time.Millisecond
}
