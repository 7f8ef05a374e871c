package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/sim/telnyx"
)

// clients are the demo's three tenants and its operator.
type clients struct {
	// demo retries. The others do not, so that each refusal is counted.
	demo, shop, bulk *client.Client
	conn             *nats.Conn

	operator        *http.Client
	adminURL, token string
}

func connect(at addresses, s secrets) (*clients, error) {
	conn, err := nats.Connect(at.nats, nats.UserInfo("bulk", s.bulkKey), nats.Timeout(waitLimit))
	if err != nil {
		return nil, err
	}
	c := &clients{conn: conn, operator: &http.Client{Transport: &http.Transport{}, Timeout: waitLimit}, adminURL: at.admin, token: s.token}
	var faults [3]error
	c.demo, faults[0] = client.New(client.Config{Key: s.key, URLs: []string{at.api}})
	c.shop, faults[1] = client.New(client.Config{Key: s.shopKey, URLs: []string{at.api}, RetryFor: -time.Second})
	c.bulk, faults[2] = client.New(client.Config{Key: s.bulkKey, NATS: conn, RetryFor: -time.Second})
	if err := errors.Join(faults[:]...); err != nil {
		conn.Close()
		return nil, err
	}
	return c, nil
}

func (c *clients) close() {
	c.demo.Close()
	c.shop.Close()
	c.conn.Close()
	c.operator.CloseIdleConnections()
}

// fetch reads one of the operator API's routes.
func (c *clients) fetch(ctx context.Context, route string) ([]byte, error) {
	return c.send(ctx, http.MethodGet, "/admin/v1/"+route, nil)
}

// post sends JSON to one of the operator API's paths, and reads the answer into answer.
func (c *clients) post(ctx context.Context, path string, question, answer any) error {
	body, err := json.Marshal(question)
	if err == nil {
		body, err = c.send(ctx, http.MethodPost, path, body)
	}
	if err != nil {
		return err
	}
	return json.Unmarshal(body, answer)
}

func (c *clients) send(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.adminURL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	resp, err := c.operator.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", path, resp.Status)
	}
	return io.ReadAll(resp.Body)
}

func (c *clients) fetchJSON(ctx context.Context, route string, into any) error {
	body, err := c.fetch(ctx, route)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// breaker is the zero Breaker if there is none yet.
func (c *clients) breaker(ctx context.Context, provider, country string) (breakers.Breaker, error) {
	var listing breakers.Listing
	err := c.fetchJSON(ctx, "breakers", &listing)
	for _, b := range listing.Breakers {
		if b.Provider == provider && b.Country == country {
			return b, nil
		}
	}
	return breakers.Breaker{}, err
}

// primaryRouteIsOpen says whether the primary voice route's breaker is open or
// half open. Only a successful call can close it.
func (c *clients) primaryRouteIsOpen(ctx context.Context) bool {
	b, _ := c.breaker(ctx, "voice-"+telnyx.Primary, "US") // after an error, the caller's next tick asks again
	return b.State == health.Open || b.State == health.HalfOpen
}
