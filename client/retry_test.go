package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/streams"
)

// inProcess serves HTTP with no socket, which lets a test run on a simulated clock.
type inProcess http.HandlerFunc

func (h inProcess) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	h(w, r)
	return w.Result(), r.Context().Err()
}

func newClient(t *testing.T, config client.Config) *client.Client {
	t.Helper()
	config.Key = "secret"
	c, err := client.New(config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func simulated(t *testing.T, config client.Config, h http.HandlerFunc) *client.Client {
	t.Helper()
	config.HTTPClient = &http.Client{Transport: inProcess(h)}
	if config.URLs == nil {
		config.URLs = []string{"http://a.test"}
	}
	return newClient(t, config)
}

func refuse(w http.ResponseWriter, code string, wait time.Duration) {
	problem := streams.NewProblem(code, "refused")
	problem.RetryAfterMS = wait.Milliseconds()
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem)
}

func idOf(body io.Reader) string {
	var req streams.Request
	_ = json.NewDecoder(body).Decode(&req)
	return req.ID
}

func allow(w http.ResponseWriter, r *http.Request) {
	_ = json.NewEncoder(w).Encode(streams.Verdict{ID: idOf(r.Body), Decision: "allow"})
}

func codeOf(err error) string {
	if problem, ok := errors.AsType[*streams.Problem](err); ok {
		return problem.Code
	}
	return ""
}

var request = streams.Request{Phone: "+447400123456"}

func TestBackoffDoublesWithEqualJitterUntilTimeIsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var attempts []time.Time
		ids := map[string]bool{}
		c := simulated(t, client.Config{}, func(w http.ResponseWriter, r *http.Request) {
			attempts = append(attempts, time.Now())
			ids[idOf(r.Body)] = true
			refuse(w, streams.CodeTimeout, 0)
		})
		_, err := c.Verify(t.Context(), request)

		failure, ok := errors.AsType[*client.Error](err)
		if !ok || !failure.Temporary() || codeOf(err) != streams.CodeTimeout || len(ids) != 1 || !ids[failure.ID] {
			t.Fatalf("got %v after sending the ids %v", err, ids)
		}
		distinct, ceiling := map[time.Duration]bool{}, 50*time.Millisecond
		for i, at := range attempts[1:] {
			pause := at.Sub(attempts[i])
			if pause < ceiling/2 || pause > ceiling {
				t.Errorf("pause %d was %v, want between half and all of %v", i, pause, ceiling)
			}
			distinct[pause], ceiling = true, min(2*ceiling, 2*time.Second)
		}
		if took := time.Since(attempts[0]); took < 28*time.Second || took > 30*time.Second || len(distinct) < len(attempts)-2 {
			t.Errorf("gave up after %v, with %d different pauses in %d attempts", took, len(distinct), len(attempts))
		}
	})
}

func TestRetryAfterIsAFloor(t *testing.T) {
	for name, first := range map[string]func(http.ResponseWriter){
		"429": func(w http.ResponseWriter) { refuse(w, streams.CodeRateLimited, 3*time.Second) },
		"503": func(w http.ResponseWriter) { refuse(w, streams.CodeUnavailable, 3*time.Second) },
		"a proxy's seconds": func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", "3")
			http.Error(w, "<html>", http.StatusBadGateway)
		},
		"a proxy's date": func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", time.Now().Add(3*time.Second).UTC().Format(http.TimeFormat))
			http.Error(w, "<html>", http.StatusTooManyRequests)
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, attempts := time.Now(), 0
			c := simulated(t, client.Config{}, func(w http.ResponseWriter, r *http.Request) {
				if attempts++; attempts == 1 {
					first(w)
					return
				}
				allow(w, r)
			})
			_, err := c.Verify(t.Context(), request)
			if took := time.Since(began); err != nil || took < 3*time.Second || took > 3050*time.Millisecond {
				t.Errorf("%s: got %v after %v", name, err, took)
			}
		})
	}
}

func TestFailsAtOnceWhenARetryCannotHelp(t *testing.T) {
	for _, tc := range []struct {
		code           string
		retryFor, wait time.Duration
	}{
		{code: streams.CodeInvalidPhone},
		{code: streams.CodeUnauthorized},
		{code: streams.CodeIDConflict},
		{code: streams.CodeRateLimited, wait: 11 * time.Second}, // past the caller's deadline
		{code: streams.CodeUnavailable, retryFor: -1},
	} {
		synctest.Test(t, func(t *testing.T) {
			began, attempts := time.Now(), 0
			c := simulated(t, client.Config{RetryFor: tc.retryFor, URLs: []string{"http://a.test", "http://b.test"}},
				func(w http.ResponseWriter, _ *http.Request) { attempts++; refuse(w, tc.code, tc.wait) })
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
			defer cancel()
			if _, err := c.Verify(ctx, request); codeOf(err) != tc.code || attempts != 1 || time.Since(began) != 0 {
				t.Errorf("%s: got %v after %d attempts in %v", tc.code, err, attempts, time.Since(began))
			}
		})
	}
}

func TestCancellingKeepsTheCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := simulated(t, client.Config{}, func(w http.ResponseWriter, _ *http.Request) { refuse(w, streams.CodeOverloaded, 5*time.Second) })
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		began := time.Now()
		if _, err := c.Verify(ctx, request); !errors.Is(err, context.Canceled) || codeOf(err) != streams.CodeOverloaded || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

// outage sends 1,000 requests into five seconds of one refusal.
func outage(t *testing.T, code string) (refused, failed int64) {
	t.Helper()
	var refusals, failures atomic.Int64
	synctest.Test(t, func(t *testing.T) {
		over := time.Now().Add(5 * time.Second)
		c := simulated(t, client.Config{}, func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(20 * time.Millisecond)
			if time.Now().After(over) {
				allow(w, r)
				return
			}
			refusals.Add(1)
			refuse(w, code, 100*time.Millisecond)
		})
		var callers sync.WaitGroup
		for range 1000 {
			callers.Go(func() {
				if _, err := c.Verify(t.Context(), request); err != nil {
					failures.Add(1)
				}
			})
		}
		callers.Wait()
	})
	return refusals.Load(), failures.Load()
}

func TestBudgetBoundsRetries(t *testing.T) {
	const most = 1000 + 100 + 5*10 // first attempts, the budget, and its refill
	if refused, failed := outage(t, streams.CodeOverloaded); refused > most || failed < 900 {
		t.Errorf("overload: %d attempts were refused and %d requests failed", refused, failed)
	}
	if refused, failed := outage(t, streams.CodeUnavailable); refused > most || failed != 0 {
		t.Errorf("restart: %d attempts were refused and %d requests failed", refused, failed)
	}
}

func TestHungURLIsPassedOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := map[string]int{}
		c := simulated(t, client.Config{URLs: []string{"http://hung.test", "http://a.test", "http://b.test"}},
			func(w http.ResponseWriter, r *http.Request) {
				if asked[r.URL.Host]++; r.URL.Host == "hung.test" {
					<-r.Context().Done()
				}
				allow(w, r)
			})
		for range 10 {
			if _, err := c.Verify(t.Context(), request); err != nil {
				t.Fatal(err)
			}
		}
		if asked["hung.test"] != 1 || asked["a.test"] != 5 || asked["b.test"] != 5 {
			t.Errorf("requests went to %v", asked)
		}
	})
}
