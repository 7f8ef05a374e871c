package stories_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

// In every story, Twilio and Vonage can see a SIM swap, and the HLR cannot.
var (
	fast = sim.Behaviour{Latency: 20 * time.Millisecond}
	down = sim.Behaviour{Latency: 20 * time.Millisecond, ErrorStatus: http.StatusServiceUnavailable}
)

// german gives the i-th of many clean numbers.
func german(i int) string { return fmt.Sprintf("+4915123%06d", i) }

// traffic makes count requests, one every gap whether or not the earlier ones
// have been answered, and gives their verdicts. Each must get one.
func traffic(s *testbed.Service, count int, gap time.Duration, request func(i int) streams.Request) []streams.Verdict {
	s.T.Helper()
	responses := make([]testbed.Response, count)
	var callers sync.WaitGroup
	for i := range count {
		r := request(i)
		callers.Go(func() { responses[i] = s.Post("/v1/verifications", r) })
		time.Sleep(gap)
	}
	callers.Wait()
	verdicts := make([]streams.Verdict, count)
	for i, resp := range responses {
		if verdicts[i] = resp.Verdict(); resp.Status != http.StatusOK {
			s.T.Fatalf("request %d of %d got %s", i+1, count, resp)
		}
	}
	return verdicts
}

func signal(v streams.Verdict, provider string) streams.Signal {
	if i := slices.IndexFunc(v.Signals, func(s streams.Signal) bool { return s.Provider == provider }); i >= 0 {
		return v.Signals[i]
	}
	return streams.Signal{}
}

// audited gives the audit log's records of one type.
func audited[T any](s *testbed.Service, recordType string) (records []T) {
	s.T.Helper()
	resp := s.Admin(http.MethodGet, "/admin/v1/audit/export", nil)
	if resp.Status != http.StatusOK {
		s.T.Fatalf("export the audit log: %s", resp)
	}
	for line := range bytes.Lines(resp.Body) {
		var head struct{ Type string }
		if err := json.Unmarshal(line, &head); err != nil {
			s.T.Fatalf("read %s: %v", line, err)
		}
		if head.Type != recordType {
			continue
		}
		var record T
		if err := json.Unmarshal(line, &record); err != nil {
			s.T.Fatalf("read %s: %v", line, err)
		}
		records = append(records, record)
	}
	return records
}

func transitions(s *testbed.Service) []records.Transition {
	s.T.Helper()
	return audited[records.Transition](s, records.TypeTransition)
}

type alert struct {
	Key, Summary, Provider string
	Countries              []string
}

// alerts gives those of a status, firing or resolved, whose key has this prefix.
func alerts(s *testbed.Service, status, prefix string) []alert {
	s.T.Helper()
	return slices.DeleteFunc(testbed.Events[alert](s, "alert."+status), func(a alert) bool { return !strings.HasPrefix(a.Key, prefix) })
}
