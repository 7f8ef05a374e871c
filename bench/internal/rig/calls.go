package rig

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/internal/sim"
)

const callsPath = "/calls"

// Simulated are the providers that a Setup can use.
var Simulated = []string{sim.Twilio, sim.Vonage, sim.HLR, sim.CAMARA}

// Call is the simulator's record of a lookup, which owes nothing to the service
// that is measured. It holds no pointers, so that the collector passes over a long log.
type Call struct {
	Number  load.Number
	Arrived int64 // Unix nanoseconds
	// Took lasts until the answer, until the caller left, or until the log was
	// read. Worked is the part that came after any wait in the provider's queue,
	// and all of it for a call that has not ended.
	Took, Worked time.Duration
	Index        uint8 // of its provider in Simulated
	Throttled    bool
}

// Provider is the simulator's name for who was called.
func (c Call) Provider() string { return Simulated[c.Index] }

// Calls are in the order of their arrival.
type Calls []Call

// Calls reads those that have arrived since a time.
func (r *Rig) Calls(ctx context.Context, since time.Time) (calls Calls, err error) {
	answer, err := fetch(ctx, http.MethodGet, fmt.Sprintf("http://%s%s?since=%d", r.sim, callsPath, since.UnixNano()), "")
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(answer)).Decode(&calls)
	}
	return calls, err
}

// Between keeps those that arrived in a span of time.
func (c Calls) Between(from, to time.Time) Calls {
	return c[c.before(from.UnixNano()):c.before(to.UnixNano())]
}

func (c Calls) before(at int64) int {
	n, _ := slices.BinarySearchFunc(c, at, func(call Call, at int64) int { return cmp.Compare(call.Arrived, at) })
	return n
}

// To keeps one provider's.
func (c Calls) To(provider string) Calls {
	return slices.DeleteFunc(slices.Clone(c), func(call Call) bool { return call.Provider() != provider })
}

// Throttled counts those that were over a quota.
func (c Calls) Throttled() (n int) {
	for _, call := range c {
		if call.Throttled {
			n++
		}
	}
	return n
}

// Means gives the mean seconds of work, over the calls that were worked on, and
// of waiting in the provider's queue, over all. A caller's timeout ends either.
func (c Calls) Means() (worked, queued float64) {
	var started float64
	for _, call := range c {
		worked, queued = worked+call.Worked.Seconds(), queued+(call.Took-call.Worked).Seconds()
		if call.Worked > 0 {
			started++
		}
	}
	return worked / started, queued / float64(len(c))
}

// callLog keeps the calls, in the simulator's process.
type callLog struct {
	mu    sync.Mutex
	calls Calls
}

const running = -1 // as a call's Took

func (l *callLog) watch(provider, phone string) func(sim.Ended) {
	number, _ := strconv.ParseUint(strings.TrimPrefix(phone, "+"), 10, 64) // 0 matches no request
	l.mu.Lock()
	defer l.mu.Unlock()
	n, arrived := len(l.calls), time.Now()
	l.calls = append(l.calls, Call{
		Number: load.Number(number), Arrived: arrived.UnixNano(), Took: running, Index: uint8(slices.Index(Simulated, provider)),
	})
	return func(e sim.Ended) {
		now := time.Now()
		l.mu.Lock()
		defer l.mu.Unlock()
		call := &l.calls[n]
		call.Took, call.Throttled = now.Sub(arrived), e.Throttled
		if !e.Started.IsZero() {
			call.Worked = now.Sub(e.Started)
		}
	}
}

func (l *callLog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	since, _ := strconv.ParseInt(r.FormValue("since"), 10, 64) // without it, every call
	l.mu.Lock()
	calls := slices.Clone(l.calls[l.calls.before(since):])
	l.mu.Unlock()
	for i, call := range calls {
		if call.Took == running {
			calls[i].Took = time.Since(time.Unix(0, call.Arrived))
			calls[i].Worked = calls[i].Took
		}
	}
	_ = gob.NewEncoder(w).Encode(calls) // the reader reports an answer cut short
}
