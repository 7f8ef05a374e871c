package load

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// Tracker sends one tenant's verifications over NATS, and follows each through
// its revisions. It decodes every verdict, so unlike a Generator it suits only
// hundreds a second. Each number may be asked about once.
type Tracker struct {
	tenant string
	conn   *nats.Conn
	maxLag time.Duration

	mu        sync.Mutex
	histories map[string]History // by number
}

// History is what a tenant has heard of one verification.
type History struct {
	// Shed is set for a 429.
	Shed bool
	// Latency is the reply's, from the scheduled time. It is Never without a verdict.
	Latency time.Duration
	// First is the reply, and Highest the highest revision, replied or announced.
	First, Highest Revision
}

// Revision is the part of a verdict that the benchmark reads.
type Revision struct {
	Phone, Cause, Decision string
	Revision               int
	Final                  bool
	Heard                  time.Time `json:"-"`
}

// NewTracker connects as the tenant. A request sent over maxLag late does not count as sent.
func NewTracker(address, tenant string, maxLag time.Duration) (*Tracker, error) {
	conn, err := nats.Connect(address, nats.UserInfo(tenant, NATSPassword), nats.NoReconnect(), nats.Timeout(patience))
	if err != nil {
		return nil, fmt.Errorf("connect to NATS as %s: %w", tenant, err)
	}
	t := &Tracker{tenant: tenant, conn: conn, maxLag: maxLag, histories: map[string]History{}}
	if _, err = conn.Subscribe(streams.VerdictSubject(tenant), func(msg *nats.Msg) { t.hear(msg.Data) }); err == nil {
		err = conn.Flush()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return t, nil
}

// Close ends the connection.
func (t *Tracker) Close() { t.conn.Close() }

// Of gives the history of a number's verification.
func (t *Tracker) Of(phone string) History {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.histories[phone]
}

func (t *Tracker) update(phone string, change func(*History)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h := t.histories[phone]
	change(&h)
	t.histories[phone] = h
}

// hear gives the zero Revision for anything but a verdict.
func (t *Tracker) hear(body []byte) Revision {
	r := Revision{Heard: time.Now()}
	if json.Unmarshal(body, &r) != nil || r.Decision == "" {
		return Revision{}
	}
	t.update(r.Phone, func(h *History) {
		if r.Revision > h.Highest.Revision {
			h.Highest = r
		}
	})
	return r
}

// Send gives each request an id and sends them as Poisson arrivals, which no
// answer delays. It returns once each is answered or given up on, with
// ErrShort if it could not keep to the schedule.
func (t *Tracker) Send(ctx context.Context, rate float64, requests []streams.Request) error {
	var replies sync.WaitGroup
	defer replies.Wait()
	random, due, late := mathrand.New(mathrand.NewPCG(1, 2)), time.Now(), 0
	for _, request := range requests {
		if !sleep(ctx, time.Until(due)) {
			return ctx.Err()
		}
		if time.Since(due) > t.maxLag {
			late++
		}
		request.ID = rand.Text()
		body, err := json.Marshal(request)
		if err != nil {
			return err
		}
		scheduled := due
		replies.Go(func() { t.ask(request.Phone, body, scheduled) })
		due = due.Add(time.Duration(random.ExpFloat64() / rate * float64(time.Second)))
	}
	if onTime := len(requests) - late; float64(onTime) < leastSent*float64(len(requests)) {
		return fmt.Errorf("%w: sent %d of %d requests on time", ErrShort, onTime, len(requests))
	}
	return nil
}

func (t *Tracker) ask(phone string, body []byte, due time.Time) {
	reply, err := t.conn.RequestMsg(&nats.Msg{
		Subject: streams.SubjectVerify, Data: body, Header: nats.Header{"Authorization": {"Bearer " + Key(t.tenant, lanes.P1)}},
	}, patience)
	if err != nil {
		reply = &nats.Msg{}
	}
	first := t.hear(reply.Data)
	t.update(phone, func(h *History) {
		h.Shed = reply.Header.Get(micro.ErrorCodeHeader) == strconv.Itoa(http.StatusTooManyRequests)
		if h.First, h.Latency = first, Never; first.Decision != "" {
			h.Latency = first.Heard.Sub(due)
		}
	})
}
