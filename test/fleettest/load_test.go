//go:build linux && fleet

package fleettest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/streams"
)

var (
	rate         = flag.Int("rate", 50, "requests a second")
	troubleAfter = flag.Duration("trouble", time.Second, "a request that takes this long is in trouble; raise it on a busy machine")
)

// way is how a request is sent.
type way string

const (
	// The Go client retries, so its requests show what users feel.
	clientOverHTTP way = "client-http"
	clientOverNATS way = "client-nats"
	// These are sent once, so each answer is a promise that can be checked.
	onceWaiting way = "once-waiting"
	onceAsync   way = "once-async"
)

var ways = []way{clientOverHTTP, clientOverNATS, onceWaiting, onceAsync}

// promise is what an answer says about a request.
type promise int

const (
	unsettled promise = iota // a 504, or a broken connection
	stored
	notStored
)

// entry is one request in the ledger.
type entry struct {
	way            way
	request        streams.Request
	started, ended time.Time
	promise        promise
	status         int
	verdict        *streams.Verdict
	err            error
}

func (e entry) retries() bool { return e.way == clientOverHTTP || e.way == clientOverNATS }

// maxInFlight stops the load from piling up without end during a long outage.
const maxInFlight = 2000

// load is steady traffic, with the ledger of what it was told.
type load struct {
	key string
	// number is the phone number of the nth request.
	number  func(n int) string
	urls    []string
	conn    *nats.Conn
	clients map[way]*client.Client
	http    *http.Client
	// stop returns when every request has ended.
	stop func()

	mu      sync.Mutex
	entries []entry
}

func startLoad(t testing.TB, tenant, key string, httpURLs []string, natsURL string) *load {
	l := newLoad(t, tenant, key, httpURLs, natsURL, fewNumbers)
	l.start()
	return l
}

func newLoad(t testing.TB, tenant, key string, httpURLs []string, natsURL string, number func(int) string) *load {
	conn := must(nats.Connect(natsURL, nats.UserInfo(tenant, key), nats.MaxReconnects(-1), nats.IgnoreDiscoveredServers(),
		nats.ReconnectWait(250*time.Millisecond), nats.PingInterval(time.Second), nats.ReconnectBufSize(-1)))
	l := &load{key: key, number: number, urls: httpURLs, conn: conn, clients: map[way]*client.Client{
		clientOverHTTP: must(client.New(client.Config{Key: key, URLs: httpURLs})),
		clientOverNATS: must(client.New(client.Config{Key: key, NATS: conn})),
	}}
	// Without keep-alives, net/http never sends a request a second time by itself.
	l.http = &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	t.Cleanup(func() { l.stop(); conn.Close() })
	return l
}

// start may be called again after stop.
func (l *load) start() {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		seats := make(chan struct{}, maxInFlight)
		for tick := time.Tick(time.Second / time.Duration(*rate)); ctx.Err() == nil; <-tick {
			select {
			case seats <- struct{}{}:
				running.Go(func() { l.send(); <-seats })
			default:
			}
		}
	})
	l.stop = func() { cancel(); running.Wait() }
}

func (l *load) send() {
	l.mu.Lock()
	n := len(l.entries)
	// The lengths share no factor, so every combination comes up.
	e := entry{way: ways[n%len(ways)], started: time.Now(), request: streams.Request{
		Phone: l.number(n),
		Class: []string{"p1", "p0", "p1", "p2", "p1", "p3", "p1"}[n%7],
	}}
	if e.request.ID = fmt.Sprintf("%s-%d", e.way, n); n%101 == 0 {
		e.request.ID += undeliverable
	}
	l.entries = append(l.entries, e)
	l.mu.Unlock()

	if !e.retries() {
		e = l.sendOnce(e, l.key, l.urls[n/len(ways)%len(l.urls)])
	} else if e.verdict, e.err = l.clients[e.way].Verify(context.Background(), e.request); e.err == nil {
		e.promise = stored
	}
	e.ended = time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.entries[n] = e
}

func (l *load) sendOnce(e entry, key, url string) entry {
	req := must(http.NewRequest(http.MethodPost, url+"/v1/verifications", bytes.NewReader(must(json.Marshal(e.request)))))
	req.Header.Set("Authorization", "Bearer "+key)
	req.Header.Set("Content-Type", "application/json")
	if e.way == onceAsync {
		req.Header.Set("Prefer", "respond-async")
	}
	resp, err := l.http.Do(req)
	if e.err = err; err != nil {
		if errors.Is(err, syscall.ECONNREFUSED) {
			e.promise = notStored
		}
		return e
	}
	defer resp.Body.Close()
	switch e.status = resp.StatusCode; e.status {
	case http.StatusOK:
		e.promise = stored
		e.err = json.NewDecoder(resp.Body).Decode(&e.verdict)
	case http.StatusAccepted:
		e.promise = stored
	case http.StatusGatewayTimeout:
	default:
		e.promise = notStored
	}
	return e
}

// since gives the requests that had not ended by then.
func (l *load) since(at time.Time) (entries []entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if e.ended.IsZero() || e.ended.After(at) {
			entries = append(entries, e)
		}
	}
	return entries
}

// toldBefore gives the last verdict that a caller got for a request sent before then, or
// else the first that any got. It is nil while there is none.
func (l *load) toldBefore(at time.Time) *streams.Verdict {
	l.mu.Lock()
	defer l.mu.Unlock()
	var told *streams.Verdict
	for _, e := range l.entries {
		if told != nil && e.started.After(at) {
			break
		}
		if e.verdict != nil && e.err == nil {
			told = e.verdict
		}
	}
	return told
}

// outage is what the Go client felt of a fault.
type outage struct {
	// lasted is how long new requests went on meeting trouble.
	lasted      time.Duration
	longestWait time.Duration
}

// recovery waits until the Go client has had no trouble for a while: no error, no
// long wait, and no verdict that was decided without any provider.
func (l *load) recovery(t testing.TB, from time.Time) (o outage) {
	t.Helper()
	await(t, "the service to recover", func() error {
		last, why := from, errors.New("it is too soon to tell")
		for _, e := range l.since(from) {
			if e.ended.IsZero() {
				e.ended = time.Now()
			}
			took := e.ended.Sub(e.started)
			unchecked := e.verdict != nil && e.verdict.Coverage == 0
			if !e.retries() || e.err == nil && !unchecked && took < *troubleAfter {
				continue
			}
			o.lasted, o.longestWait = max(o.lasted, e.started.Add(min(took, *troubleAfter)).Sub(from)), max(o.longestWait, took)
			if e.ended.After(last) {
				last, why = e.ended, errors.Join(fmt.Errorf("%s took %v", e.request.ID, took), e.err)
			}
		}
		if time.Since(last) < *troubleAfter+time.Second {
			return why
		}
		return nil
	})
	return o
}
