package carrier

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func get(t *testing.T, c *Client, url string) Result {
	return c.Do(t.Context(), Request{URL: url, Header: GetHeader("")}, func(int, []byte) Result { return Result{Class: Answered} })
}

func TestConnectionsAreReusedAndBounded(t *testing.T) {
	const seats = 8
	var opened atomic.Int32
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			opened.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	client := NewClient(seats, time.Minute)
	defer client.Close()
	for range 5 {
		var calls sync.WaitGroup
		for range 8 * seats {
			calls.Go(func() {
				if r := get(t, client, server.URL); r.Class != Answered {
					t.Errorf("got %+v", r)
				}
			})
		}
		calls.Wait()
	}
	if got := opened.Load(); got > 2*seats {
		t.Errorf("%d connections were opened for %d seats", got, seats)
	}
}

func TestUntrustedCertificate(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	want := Result{Class: Unavailable, Unreached: true, Detail: "the TLS certificate is not trusted"}
	if got := get(t, NewClient(1, time.Minute), server.URL); got != want {
		t.Errorf("got %+v", got)
	}
}
