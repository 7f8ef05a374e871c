package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/network"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Caller uses the service over HTTP, as a tenant and an operator do.
type Caller struct {
	*World
	URL, AdminURL string

	client *http.Client
}

func newCaller(w *World) Caller {
	return Caller{World: w, client: &http.Client{Transport: &http.Transport{DialContext: network.Dialer(0), MaxIdleConnsPerHost: 1024}}}
}

// Response is an answer over either transport. Status is 0, and Body the
// error, when none came. Over NATS every success is 200.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Problem reads the body as an error; it is empty if the body is none.
func (r Response) Problem() (p streams.Problem) {
	_ = json.Unmarshal(r.Body, &p) // the test compares what it finds
	return p
}

// Verdict reads the body as a verdict; it is empty if the body is none.
func (r Response) Verdict() (v streams.Verdict) {
	_ = json.Unmarshal(r.Body, &v) // the test compares what it finds
	return v
}

func (r Response) String() string { return strconv.Itoa(r.Status) + " " + string(r.Body) }

// encode sends a string as it is, nil as nothing, and anything else as JSON.
func encode(body any) []byte {
	if text, ok := body.(string); ok || body == nil {
		return []byte(text)
	}
	data, err := wire.Marshal(body)
	if err != nil {
		panic(err)
	}
	return data
}

// Send makes an HTTP request, from any goroutine. headers are names and values in turn.
func (c *Caller) Send(method, address, secret string, body any, headers ...string) Response {
	ctx, cancel := context.WithTimeout(context.Background(), bustest.Patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(encode(body)))
	if err != nil {
		return Response{Body: []byte(err.Error())}
	}
	req.Header.Set("Content-Type", "application/json")
	if secret != "" {
		req.Header.Set("Authorization", "Bearer "+secret)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := c.client.Do(req)
	if err != nil {
		return Response{Body: []byte(err.Error())}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return Response{Body: []byte(err.Error())}
	}
	return Response{resp.StatusCode, resp.Header, data}
}

// Post calls the public API with Key.
func (c *Caller) Post(path string, body any, headers ...string) Response {
	return c.Send(http.MethodPost, c.URL+path, Key, body, headers...)
}

// Get calls the public API with Key.
func (c *Caller) Get(path string) Response { return c.Send(http.MethodGet, c.URL+path, Key, nil) }

// Admin calls the operator API with OperatorToken.
func (c *Caller) Admin(method, path string, body any) Response {
	return c.Send(method, c.AdminURL+path, OperatorToken, body)
}

// Verify waits for a verdict, and fails the test if it gets anything else.
func (c *Caller) Verify(r streams.Request) streams.Verdict {
	c.T.Helper()
	resp := c.Post("/v1/verifications", r)
	if resp.Status != http.StatusOK {
		c.T.Fatalf("verify: %s", resp)
	}
	return resp.Verdict()
}

// Submit asks without waiting.
func (c *Caller) Submit(r streams.Request) Response {
	return c.Post("/v1/verifications", r, "Prefer", "respond-async")
}

// Lookup asks for the newest verdict under an id.
func (c *Caller) Lookup(id string) Response { return c.Get("/v1/verifications/" + url.PathEscape(id)) }

// Await waits until an id's newest verdict has at least this revision.
func (c *Caller) Await(id string, revision int) (v streams.Verdict) {
	c.T.Helper()
	c.Eventually("revision "+strconv.Itoa(revision)+" of "+id, func() bool {
		v = c.Lookup(id).Verdict()
		return v.Revision >= revision
	})
	return v
}

// Ready asks /readyz.
func (c *Caller) Ready() bool { return c.Admin(http.MethodGet, "/readyz", nil).Status == http.StatusOK }

// Metric sums the series of a name that have all the labels, each given as `name="value"`.
func (c *Caller) Metric(name string, labels ...string) (sum float64) {
	for line := range strings.Lines(string(c.Admin(http.MethodGet, "/metrics", nil).Body)) {
		rest, found := strings.CutPrefix(strings.TrimSpace(line), name)
		if !found || rest[0] != '{' && rest[0] != ' ' || slices.ContainsFunc(labels, func(l string) bool { return !strings.Contains(rest, l) }) {
			continue
		}
		value, _ := strconv.ParseFloat(rest[strings.LastIndexByte(rest, ' ')+1:], 64) // the format is Prometheus's own
		sum += value
	}
	return sum
}

// Connect logs in to the node's NATS server: as a tenant with its key, or as
// config.ServiceUser with NATSPassword.
func (n *Node) Connect(user, password string) *nats.Conn {
	n.T.Helper()
	conn, err := nats.Connect(n.NATSURL, nats.UserInfo(user, password), nats.MaxReconnects(-1), nats.ReconnectWait(bustest.Patience/600))
	n.must(err)
	n.T.Cleanup(conn.Close)
	return conn
}

// Request makes a NATS request with a key, from any goroutine.
func Request(conn *nats.Conn, subject, key string, body any) Response {
	msg := &nats.Msg{Subject: subject, Data: encode(body), Header: nats.Header{"Authorization": {"Bearer " + key}}}
	reply, err := conn.RequestMsg(msg, bustest.Patience)
	if err != nil {
		return Response{Body: []byte(err.Error())}
	}
	status, err := strconv.Atoi(reply.Header.Get(micro.ErrorCodeHeader))
	if err != nil {
		status = http.StatusOK
	}
	return Response{status, http.Header(reply.Header), reply.Data}
}
