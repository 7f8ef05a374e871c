package trial

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/fuseline/fuseline/internal/carrier"
)

// rawExchange is one HTTP exchange as it crossed the wire, secrets and all.
type rawExchange struct {
	method, url   string
	requestHeader http.Header
	requestBody   []byte

	status int // zero if no response came
	header http.Header
	body   []byte
	// whole is set if the body was read to its end.
	whole bool
}

// isLogin tells OAuth's requests, which are forms, from lookups, which never are.
func (c rawExchange) isLogin() bool {
	return c.requestHeader.Get("Content-Type") == "application/x-www-form-urlencoded"
}

// recorder keeps a lookup's calls, which may run at once and outlive it.
type recorder struct {
	mu  sync.Mutex
	all []*rawExchange
}

func (rec *recorder) record(transport http.RoundTripper, r *http.Request) (*http.Response, error) {
	c := &rawExchange{method: r.Method, url: r.URL.String(), requestHeader: r.Header}
	if r.GetBody != nil {
		body, _ := r.GetBody() // it is in memory
		c.requestBody, _ = io.ReadAll(body)
	}
	rec.mu.Lock()
	rec.all = append(rec.all, c)
	rec.mu.Unlock()

	response, err := transport.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	rec.mu.Lock()
	defer rec.mu.Unlock()
	c.status, c.header = response.StatusCode, response.Header
	response.Body = &recordedBody{response.Body, rec, c}
	return response, nil
}

func (rec *recorder) calls() []rawExchange {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	calls := make([]rawExchange, len(rec.all))
	for i, c := range rec.all {
		calls[i] = *c
	}
	return calls
}

// recordedBody keeps only what the adapter reads, so the adapter's limit bounds it.
type recordedBody struct {
	io.ReadCloser
	recorder *recorder
	exchange *rawExchange
}

func (b *recordedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.recorder.mu.Lock()
	defer b.recorder.mu.Unlock()
	b.exchange.body, b.exchange.whole = append(b.exchange.body, p[:n]...), errors.Is(err, io.EOF)
	return n, err
}

// replay answers each request with the last response that its URL gave, and sends nothing.
func replay(calls []rawExchange) carrier.Interceptor {
	return func(_ http.RoundTripper, r *http.Request) (*http.Response, error) {
		for _, c := range slices.Backward(calls) {
			if c.url == r.URL.String() && c.whole {
				return &http.Response{StatusCode: c.status, Header: c.header, Body: io.NopCloser(bytes.NewReader(c.body))}, nil
			}
		}
		return nil, errors.New("no such call was recorded")
	}
}
