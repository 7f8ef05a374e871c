package load

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// Transport is a way to reach a service.
type Transport string

// The transports.
const (
	NATS Transport = "NATS"
	HTTP Transport = "HTTP"
)

const (
	// patience is how long the last answers are waited for.
	patience = 4 * time.Second
	// leastSent is the share of a phase that must go out on time.
	leastSent = 0.99
	// backOff is how long a refused caller of a closed loop waits. Otherwise it would
	// be a flood of its own, and the peak would be measured with less of the CPU.
	backOff = 50 * time.Millisecond
)

// Generator loads one service.
type Generator struct {
	Transport Transport
	Address   string // host and port
	// IDs gives each request an id, which costs Fuseline a look for a repeat.
	IDs bool
	// MaxLag is how long after its time a request still counts as sent.
	MaxLag time.Duration
	// Numbers must be the same for all the load on one service. The simulator's calls
	// are matched to requests by number, so a follow-up's call would otherwise pass
	// for that of a later request.
	Numbers *Numbers
}

// link carries requests. It is used by one goroutine, and hands each answer,
// with status 0 for a broken connection, to an answerFunc on others.
type link interface {
	send(n, caller int, body []byte) bool
	close()
}

type answerFunc func(n, status int, body []byte)

func (g Generator) connect(callers []caller, answer answerFunc) (link, error) {
	if g.Transport == HTTP {
		return dialHTTP(g.Address, callers, answer)
	}
	return dialNATS(g.Address, callers, answer)
}

// bodies returns a function that renders requests into one reused buffer.
func (g Generator) bodies() func(n int, c *caller, number Number) []byte {
	var body []byte
	run := rand.Text()
	return func(n int, c *caller, number Number) []byte {
		body = strconv.AppendUint(append(body[:0], `{"phone":"+`...), uint64(number), 10)
		if g.IDs {
			body = strconv.AppendInt(append(append(body, `","id":"`...), run...), int64(n), 10)
		}
		if c.feature != "" {
			body = append(append(body, `","feature":"`...), c.feature...)
		}
		body = append(body, `"}`...)
		return body
	}
}

// Run sends the phases. It fails if it could not keep to their schedule, and
// then still returns what it measured.
func (g Generator) Run(ctx context.Context, phases ...Phase) (*Result, error) {
	result := schedule(phases, g.Numbers)
	var (
		mu      sync.Mutex // guards the next three, and the records' results
		start   time.Time
		pending int
		over    bool
	)
	link, err := g.connect(result.callers, func(n, status int, body []byte) {
		r := &result.records[n]
		outcome := result.callers[r.caller].read(status, body)
		mu.Lock()
		defer mu.Unlock()
		if !over && r.outcome == unanswered {
			r.outcome, r.latency = outcome, time.Since(start)-r.due
			pending--
		}
	})
	if err != nil {
		return nil, err
	}
	defer link.close()

	mu.Lock()
	start = time.Now()
	result.Began = start
	mu.Unlock()
	var begun sync.WaitGroup
	faults := make([]error, len(phases))
	for i, phase := range phases {
		if phase.Begin != nil {
			begun.Go(func() {
				if sleep(ctx, result.starts[i]-time.Since(start)) {
					faults[i] = phase.Begin()
				}
			})
		}
	}
	body := g.bodies()
	for n := 0; n < len(result.records) && ctx.Err() == nil; n++ {
		r := &result.records[n]
		if early := r.due - time.Since(start); early > 0 {
			time.Sleep(max(early, time.Millisecond)) // what falls due meanwhile goes in one batch
		}
		mu.Lock()
		r.outcome, r.late = unanswered, time.Since(start)-r.due > g.MaxLag
		pending++
		mu.Unlock()
		if !link.send(n, int(r.caller), body(n, &result.callers[r.caller], r.number)) {
			mu.Lock()
			r.outcome = unsent
			pending--
			mu.Unlock()
		}
	}
	sleep(ctx, result.starts[len(phases)]-time.Since(start))
	for giveUp := time.Now().Add(patience); !over; sleep(ctx, 10*time.Millisecond) {
		mu.Lock()
		over = pending == 0 || time.Now().After(giveUp) || ctx.Err() != nil
		mu.Unlock()
	}
	begun.Wait()
	if err := errors.Join(append(faults, ctx.Err())...); err != nil {
		return nil, err
	}
	return result, result.shortfall()
}

// ErrShort means that the generator did not send the load that it should have.
var ErrShort = errors.New("the load fell short")

func (r *Result) shortfall() error {
	var short []error
	for i := range len(r.starts) - 1 {
		if s := r.Phase(i).Stats(); float64(s.OnTime) < leastSent*float64(s.Scheduled) {
			short = append(short, fmt.Errorf("%w: phase %d sent %d of %d requests on time", ErrShort, i+1, s.OnTime, s.Scheduled))
		}
	}
	return errors.Join(short...)
}

// Peak keeps so many of a flow's requests in flight, and returns the verdicts a second
// that had every provider.
func (g Generator) Peak(ctx context.Context, f Flow, inFlight int, d time.Duration) (float64, error) {
	var verdicts atomic.Int64
	room := make(chan struct{}, inFlight)
	who := f.caller()
	makeRoom := func() {
		select {
		case <-room:
		default:
		}
	}
	link, err := g.connect([]caller{who}, func(_, status int, body []byte) {
		outcome := who.read(status, body)
		if outcome == shed {
			time.AfterFunc(backOff, makeRoom)
			return
		}
		if outcome == whole {
			verdicts.Add(1)
		}
		makeRoom()
	})
	if err != nil {
		return 0, err
	}
	defer link.close()
	start, end, body := time.Now(), time.After(d), g.bodies()
	for n := 0; ; n++ {
		select {
		case room <- struct{}{}:
			if !link.send(n, 0, body(n, &who, g.Numbers.draw(f.Countries))) {
				return 0, ErrShort
			}
		case <-end:
			return float64(verdicts.Load()) / time.Since(start).Seconds(), nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

var liveSignal = []byte(`"source":"live"`)

// read scans an answer for the little that is needed. Decoding it would take
// more CPU from the service than all the rest of the generator.
func (c *caller) read(status int, body []byte) outcome {
	switch {
	case status == http.StatusTooManyRequests:
		return shed
	case status != http.StatusOK:
		return failed
	case bytes.Count(body, liveSignal) < c.providers:
		return thin
	default:
		return whole
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
