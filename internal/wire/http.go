package wire

import (
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/fuseline/fuseline/streams"
)

// Bearer takes the secret out of an Authorization header.
func Bearer(header string) string {
	scheme, secret, _ := strings.Cut(strings.TrimSpace(header), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(secret)
}

// ReadBody reads a request's body, up to the size limit.
func ReadBody(w http.ResponseWriter, r *http.Request) ([]byte, *streams.Problem) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, streams.MaxRequestBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge()
	}
	if err != nil {
		return nil, streams.NewProblem(streams.CodeInvalidRequest, "the body did not arrive whole and in time")
	}
	return body, nil
}

// WriteJSON answers with v.
func WriteJSON(w http.ResponseWriter, status int, v any) {
	body, err := Marshal(v)
	if err != nil {
		WriteProblem(w, Unavailable("the answer could not be encoded"))
		return
	}
	Write(w, status, body)
}

// Write answers with JSON that is already encoded.
func Write(w http.ResponseWriter, status int, body []byte) {
	write(w, status, "application/json", body)
}

// WriteProblem answers with an error.
func WriteProblem(w http.ResponseWriter, p *streams.Problem) {
	if after := RetryAfter(p); after != "" {
		w.Header().Set("Retry-After", after)
	}
	if p.Status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	write(w, p.Status, "application/problem+json", ProblemBody(p))
}

// ProblemBody encodes an error.
func ProblemBody(p *streams.Problem) []byte {
	body, _ := Marshal(p) // strings and integers always encode
	return body
}

var newline = []byte{'\n'}

func write(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	// A failed write means that the caller has gone.
	_, _ = w.Write(body)
	_, _ = w.Write(newline)
}

// Unrouted answers for mux where none of its patterns match, with a Problem
// in place of the standard library's plain text. Mount it at "/".
func Unrouted(mux *http.ServeMux) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			other := *r
			other.Method = method
			if _, pattern := mux.Handler(&other); pattern != "/" && pattern != "" {
				w.Header().Set("Allow", method)
				WriteProblem(w, streams.NewProblem(streams.CodeMethodNotAllowed, "this route takes "+method))
				return
			}
		}
		WriteProblem(w, streams.NewProblem(streams.CodeNotFound, "there is no such route"))
	}
}
