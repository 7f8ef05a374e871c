package carrier

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fuseline/fuseline/internal/network"
	"github.com/fuseline/fuseline/internal/retryafter"
)

const (
	// maxResponseBytes caps a response's body. Real ones are about 1 KiB.
	maxResponseBytes = 1 << 20

	maxHeaderBytes = 64 << 10
	maxPooledBytes = 16 << 10
	// maxRetryAfter keeps one wild header from pausing a provider for days.
	maxRetryAfter = time.Hour
)

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Client makes an adapter's HTTP calls. It follows no redirects, which would
// carry the number and the credentials to another host.
type Client struct {
	transport *http.Transport
}

// NewClient returns a client for up to maxConcurrent requests at once.
func NewClient(maxConcurrent int, timeout time.Duration) *Client {
	return &Client{transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         network.Dialer(timeout),
		TLSHandshakeTimeout: timeout,
		// A dial outlives the call that was cancelled during it, so
		// connections need a bound of their own, with room for those.
		MaxConnsPerHost:        2 * maxConcurrent,
		MaxIdleConnsPerHost:    2 * maxConcurrent,
		IdleConnTimeout:        50 * time.Second, // under the usual 60 s of load balancers
		MaxResponseHeaderBytes: maxHeaderBytes,
		DisableCompression:     true,
		ForceAttemptHTTP2:      true,
		// Without pings, one dead HTTP/2 connection would swallow every call.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second},
	}}
}

// Close drops the idle connections. Calls in flight run on.
func (c *Client) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}

// Request is one HTTP call: a POST if it has a body, and otherwise a GET.
type Request struct {
	URL    string
	Header http.Header // never changed, so calls may share it
	Body   []byte
}

// Do makes the call and has read classify the response. The body is valid
// only until read returns.
func (c *Client) Do(ctx context.Context, r Request, read func(status int, body []byte) Result) Result {
	method, payload := http.MethodGet, io.Reader(nil)
	if r.Body != nil {
		method, payload = http.MethodPost, bytes.NewReader(r.Body)
	}
	once, cancel := withoutResending(ctx)
	defer cancel()
	req, err := http.NewRequestWithContext(once, method, r.URL, payload)
	if err != nil {
		return Failure(Unavailable, "the provider's URL is not valid")
	}
	req.Header = r.Header
	resp, err := roundTrip(c.transport, req)
	if err != nil {
		return networkFailure(ctx, err)
	}
	defer func() { _ = resp.Body.Close() }()

	body := buffers.Get().(*bytes.Buffer)
	defer recycle(body)
	if _, err := body.ReadFrom(io.LimitReader(resp.Body, maxResponseBytes+1)); err != nil {
		return networkFailure(ctx, err)
	}
	if body.Len() > maxResponseBytes {
		return Failure(Unavailable, "the response is larger than 1 MiB")
	}
	result := read(resp.StatusCode, body.Bytes())
	if result.Class == Throttled {
		result.RetryAfter = retryafter.Parse(resp.Header.Get("Retry-After"), time.Now(), maxRetryAfter)
	}
	return result
}

// withoutResending ends the context when the transport is about to send a request
// again, as it does with a GET whose connection closed unanswered. The vendor
// may have billed the first.
func withoutResending(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	var sent atomic.Bool
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		WroteRequest: func(info httptrace.WroteRequestInfo) { sent.Store(info.Err == nil) },
		GetConn: func(string) {
			if sent.Load() {
				cancel()
			}
		},
	}), cancel
}

func recycle(body *bytes.Buffer) {
	if body.Cap() <= maxPooledBytes {
		body.Reset()
		buffers.Put(body)
	}
}

// networkFailure never quotes err, which can hold the URL or the response.
func networkFailure(ctx context.Context, err error) Result {
	var (
		op          *net.OpError
		dns         *net.DNSError
		certificate *tls.CertificateVerificationError
	)
	switch {
	case ctx.Err() != nil:
		return NoAnswerInTime()
	case errors.As(err, &dns):
		return Result{Class: Unavailable, Unreached: true, Detail: "the host name did not resolve"}
	case errors.As(err, &certificate):
		return Result{Class: Unavailable, Unreached: true, Detail: "the TLS certificate is not trusted"}
	case errors.As(err, &op) && (op.Op == "dial" || op.Op == "proxyconnect"):
		return Result{Class: Unavailable, Unreached: true, Detail: "could not connect"}
	default:
		return Result{Class: Unavailable, Broken: true, Detail: "the connection broke"}
	}
}

// NoAnswerInTime is the result of a call whose context ended.
func NoAnswerInTime() Result { return Failure(TimedOut, "no answer in time") }

// ByStatus classifies a response other than 200 that has no code of the
// vendor's. Even a 400 or a 404 is then an outage: a proxy, a wrong base URL or
// a changed API refuses every call that way, and as a bad request it would drop
// the provider from verdicts unnoticed.
func ByStatus(status int) Result {
	detail := "HTTP " + strconv.Itoa(status)
	switch status {
	case http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden:
		return Failure(Account, detail)
	case http.StatusTooManyRequests:
		return Failure(Throttled, detail)
	default:
		return Failure(Unavailable, detail)
	}
}

// GetHeader returns the headers of a GET that asks for JSON.
func GetHeader(authorization string) http.Header {
	header := http.Header{"Accept": {"application/json"}, "User-Agent": {"fuseline"}}
	if authorization != "" {
		header.Set("Authorization", authorization)
	}
	return header
}

// PostHeader returns the headers of a POST of JSON.
func PostHeader(authorization string) http.Header {
	header := GetHeader(authorization)
	header.Set("Content-Type", "application/json")
	return header
}

// BasicAuth is the Authorization value for HTTP Basic.
func BasicAuth(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}
