package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	maxAnswerBytes = 1 << 20
	// skipFor is how long a URL that failed is passed over.
	skipFor = 2 * time.Second
)

func newHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: 256, // Go's default of 2 reconnects for most concurrent requests
		IdleConnTimeout:     30 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
	}}
}

type httpTransport struct {
	client        http.Client
	authorization string
	bases         []string

	mu       sync.Mutex
	turn     int
	failedAt []time.Time // by index of bases
}

func newHTTPTransport(client *http.Client, urls []string, authorization string) (*httpTransport, error) {
	t := &httpTransport{client: *client, authorization: authorization, failedAt: make([]time.Time, len(urls))}
	// Following a redirect would turn a POST into a GET.
	t.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	for _, base := range urls {
		base = strings.TrimRight(strings.TrimSpace(base), "/")
		u, err := url.Parse(base)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || strings.ContainsAny(base, "?#") {
			return nil, errors.New("fuseline: a URL must look like http://127.0.0.1:8080 or https://fuseline.example.com")
		}
		t.bases = append(t.bases, base)
	}
	return t, nil
}

func (t *httpTransport) routes() int { return len(t.bases) }

func (t *httpTransport) send(ctx context.Context, op operation, body []byte) ([]byte, error) {
	base := t.pick()
	answer, err := t.sendTo(ctx, t.bases[base], op, body)
	if retryable(err) && statusOf(err) != http.StatusTooManyRequests && !errors.Is(err, context.Canceled) {
		t.mu.Lock()
		t.failedAt[base] = time.Now()
		t.mu.Unlock()
	}
	return answer, err
}

// pick takes the URLs in turn, since each process sheds load fairly only
// among the traffic that it sees. If all have just failed, it takes the
// one that failed longest ago.
func (t *httpTransport) pick() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	oldest := t.turn
	for range t.bases {
		base := t.turn
		t.turn = (t.turn + 1) % len(t.bases)
		if time.Since(t.failedAt[base]) > skipFor {
			return base
		}
		if t.failedAt[base].Before(t.failedAt[oldest]) {
			oldest = base
		}
	}
	return oldest
}

func (t *httpTransport) sendTo(ctx context.Context, base string, op operation, body []byte) ([]byte, error) {
	if op.method == http.MethodGet {
		body = nil
	}
	req, err := http.NewRequestWithContext(ctx, op.method, base+op.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", t.authorization)
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if op.async {
		req.Header.Set("Prefer", "respond-async")
	}
	resp, err := t.client.Do(req)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return nil, err
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(resp.Body, maxAnswerBytes))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNoAnswer, err)
	}
	if resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusAccepted {
		return answer, nil
	}
	problem := readProblem(resp.StatusCode, answer)
	if problem.RetryAfterMS == 0 { // the body's figure is finer than the header's
		problem.RetryAfterMS = retryAfter(resp.Header.Get("Retry-After")).Milliseconds()
	}
	return nil, problem
}

// retryAfter reads both forms of the header: seconds, and a date.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(header); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}

// pathSegment escapes an id, and its dots too: "." and ".." are ids, not folders.
func pathSegment(id string) string { return strings.ReplaceAll(url.PathEscape(id), ".", "%2E") }
