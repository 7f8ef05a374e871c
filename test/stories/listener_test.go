package stories_test

import (
	"fmt"
	"io"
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
