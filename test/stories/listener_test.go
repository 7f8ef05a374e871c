package stories_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/network"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestSlowRequestsAreCutOff(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		for _, start := range []string{"POST /v1/verifications HTTP/1.1\r\nHost: x\r\n", "POST /v1/verifications HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"} {
			conn, err := network.Dialer(0)(s.T.Context(), "tcp", strings.TrimPrefix(s.URL, "http://"))
			if err != nil {
				s.T.Fatal(err)
			}
			_ = conn.SetDeadline(time.Now().Add(bustest.Patience))
			fmt.Fprint(conn, start)
			if _, err := io.ReadAll(conn); os.IsTimeout(err) {
				s.T.Errorf("%q was left open", start)
			}
			conn.Close()
		}
	})
}

func TestIdleConnectionsKeepOutNoProbe(t *testing.T) {
	testbed.Simulate(t, "", func(s *testbed.Service) {
		for _, sent := range []string{"", "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"} {
			began := time.Now()
			for range 300 {
				conn := succeed(network.Dialer(0)(s.T.Context(), "tcp", strings.TrimPrefix(s.AdminURL, "http://")))
				defer conn.Close()
				if sent != "" {
					fmt.Fprint(conn, sent)
					resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
					if err != nil {
						s.T.Fatal(err)
					}
					resp.Body.Close()
				}
			}
			if !s.Ready() || time.Since(began) > time.Second {
				s.T.Errorf("after connections that sent %q, /readyz took %s", sent, time.Since(began))
			}
		}
	})
}
