package deliver

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/internal/network"
	"github.com/fuseline/fuseline/internal/retryafter"
	"github.com/fuseline/fuseline/internal/version"
)

const (
	maxResponseBytes = 32 << 10 // of the headers, and again of the body
	maxBodyWait      = time.Second
	maxRetryAfter    = time.Hour
)

func newClient() *http.Client {
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:                  http.ProxyFromEnvironment,
			DialContext:            network.Dialer(30 * time.Second),
			TLSHandshakeTimeout:    30 * time.Second,
			ForceAttemptHTTP2:      true,
			HTTP2:                  &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
			MaxIdleConnsPerHost:    2 * webhookSeats,
			IdleConnTimeout:        90 * time.Second,
			MaxResponseHeaderBytes: maxResponseBytes,
			DisableCompression:     true,
		},
	}
}

// answer is how one attempt ended.
type answer struct {
	Attempt
	refused    bool
	retryAfter time.Duration
}

func (a answer) delivered() bool { return a.Error == "" }

// overloaded says that its Retry-After is meant for the whole endpoint.
func (a answer) overloaded() bool {
	return a.Status == http.StatusTooManyRequests || a.Status >= http.StatusBadGateway && a.Status <= http.StatusGatewayTimeout
}

// attempt sends a delivery once. An error means that no request could be made of it.
func (s *Service) attempt(ctx context.Context, e *endpoint, what *delivery) (answer, error) {
	r, err := e.request(ctx, what)
	if err != nil {
		return answer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, e.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url.Reveal(), bytes.NewReader(r.body))
	if err != nil {
		return answer{}, errors.New("the URL is malformed") // err would quote it
	}
	req.Header = r.header
	req.Header.Set("User-Agent", "fuseline/"+version.Number)
	// A nil header is not sent, but it lets net/http repeat the POST when it finds
	// that an idle connection has died.
	req.Header["Idempotency-Key"] = nil

	began := time.Now()
	a := answer{Attempt: Attempt{At: began.UTC()}}
	res, err := s.client.Do(req)
	a.LatencyMS = time.Since(began).Milliseconds()
	if err != nil {
		a.Error = describe(err)
		return a, nil
	}
	defer res.Body.Close()
	defer time.AfterFunc(maxBodyWait, cancel).Stop()
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxResponseBytes)) // only the status says whether it arrived

	a.Status = res.StatusCode
	if a.Status/100 == 2 {
		return a, nil
	}
	a.Error = "HTTP " + strconv.Itoa(a.Status)
	a.retryAfter = retryafter.Parse(res.Header.Get("Retry-After"), time.Now(), maxRetryAfter)
	if a.Status/100 == 3 {
		a.Error += ": redirects are not followed"
	} else if why := e.refusal(a.Status, body); why != "" {
		a.Error, a.refused = a.Error+": "+why, true
	}
	return a, nil
}

// describe names a transport's fault without its text, which holds the URL.
func describe(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "the host name does not resolve"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "the TLS certificate is not trusted"
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		return "timeout"
	}
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "connection refused"
	case errors.Is(err, syscall.ECONNRESET), errors.Is(err, io.EOF):
		return "connection closed without an answer"
	case errors.Is(err, http.ErrSchemeMismatch):
		return "the server does not speak TLS"
	}
	return "no valid HTTP answer"
}
