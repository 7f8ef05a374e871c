package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/bench/internal/load"
	"github.com/fuseline/fuseline/bench/internal/rig"
	"github.com/fuseline/fuseline/lanes"
)

const (
	revocationEvery = 25 * time.Millisecond
	// keptUp is the P99 delay beyond which a backlog must be growing.
	keptUp       = time.Second
	lastDelivery = 5 * time.Second // how long it is waited for
)

// delivery sends every verdict to a webhook, at capacity and then at 10×, and
// revocations during the flood.
func (b *bench) delivery() {
	in := &inbox{webhooks: map[string]arrival{}, revoked: map[int]time.Time{}}
	receiver := httptest.NewServer(in)
	defer receiver.Close()
	setup := b.setup(fastSeats, fast)
	setup.TenantYAML = fmt.Sprintf("    webhooks: [{name: main, url: %q, secret: whsec_%s, events: [verification.decided]}]\n"+
		"    caep: [{name: idp, url: %q, audience: bench}]\n",
		receiver.URL+"/webhook", base64.StdEncoding.EncodeToString(make([]byte, 32)), receiver.URL+"/caep")
	r := b.start(setup)

	var floodBegan time.Time
	flood, revocations := b.at(10, 2*b.step), max(1, int(2*b.step/revocationEvery))
	flood.Begin = func() error {
		floodBegan = time.Now()
		return b.revoke(r, floodBegan, revocations)
	}
	result := b.send(r, b.fastWarmUp(), b.at(1, b.step), flood)
	all := result.Phases(0, 2).Stats()
	verdicts := all.Admitted - all.Failed
	for giveUp := time.Now().Add(lastDelivery); !in.has(verdicts, revocations) && time.Now().Before(giveUp); {
		time.Sleep(10 * time.Millisecond)
	}
	b.stop()
	receiver.Close()

	b.judge("requests that failed or whose verdict was not delivered", all.Failed+max(0, verdicts-len(in.webhooks)), atMost(0)).
		beside("%d webhooks for %d verdicts", len(in.webhooks), verdicts)
	for i, label := range []string{"1×", "10×"} {
		var delays []time.Duration
		for _, w := range in.webhooks {
			if inFlood := w.decidedAt.After(floodBegan); inFlood == (i == 1) {
				delays = append(delays, w.delay)
			}
		}
		stats := result.Phase(i + 1).Stats()
		b.judge(label+", P99 from a verdict to its webhook", ms(load.Percentile(delays, 99)), atMost(ms(keptUp))).beside("P50 %v", ms(load.Percentile(delays, 50)))
		b.note("meanwhile: %.0f verdicts a second, P99 %s, %s shed", stats.Goodput, ms(stats.P99), percent(stats.Shed))
	}

	delays := slices.Repeat([]time.Duration{load.Never}, revocations)
	for n, at := range in.revoked {
		delays[n] = at.Sub(floodBegan) - time.Duration(n)*revocationEvery
	}
	b.judge("10×, P99 from a revocation to its receiver", ms(load.Percentile(delays, 99)), insideSLO).beside("P50 %v", ms(load.Percentile(delays, 50)))
	b.judge("10×, revocations that did not arrive", revocations-len(in.revoked), atMost(0)).beside("of %d", revocations)
}

// revoke sends revocations on a schedule, with their place in it as their id.
func (b *bench) revoke(r *rig.Rig, start time.Time, count int) error {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: lastDelivery}
	defer client.CloseIdleConnections()
	var sent errgroup.Group
	for n := 0; n < count && b.ctx.Err() == nil; n++ {
		time.Sleep(time.Until(start.Add(time.Duration(n) * revocationEvery)))
		sent.Go(func() error {
			body := fmt.Sprintf(`{"id":"%d","phone":%q}`, n, load.Phone(n))
			request, err := http.NewRequestWithContext(b.ctx, http.MethodPost, "http://"+r.HTTP+"/v1/revocations", strings.NewReader(body))
			if err != nil {
				return err
			}
			request.Header.Set("Authorization", "Bearer "+load.Key(rig.Tenant, lanes.P0))
			response, err := client.Do(request)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			answer, err := io.ReadAll(response.Body)
			if response.StatusCode != http.StatusAccepted {
				return fmt.Errorf("a revocation got %s: %s", response.Status, answer)
			}
			return err
		})
	}
	return sent.Wait()
}

// inbox is both receivers. It checks no signatures, to leave the CPU to the service.
type inbox struct {
	mu       sync.Mutex
	webhooks map[string]arrival // by webhook-id
	revoked  map[int]time.Time
}

type arrival struct {
	decidedAt time.Time
	delay     time.Duration
}

func (in *inbox) has(webhooks, revocations int) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.webhooks) >= webhooks && len(in.revoked) >= revocations
}

func (in *inbox) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	now := time.Now()
	switch {
	case err != nil:
	case r.URL.Path == "/caep":
		err = in.takeToken(body, now)
	default:
		err = in.takeWebhook(r.Header.Get("webhook-id"), body, now)
	}
	if err != nil {
		w.WriteHeader(http.StatusBadRequest) // and it counts as missing
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

func (in *inbox) takeWebhook(id string, body []byte, now time.Time) error {
	_, rest, _ := bytes.Cut(body, []byte(`"timestamp":"`))
	stamp, _, _ := bytes.Cut(rest, []byte(`"`))
	decidedAt, err := time.Parse(time.RFC3339, string(stamp))
	in.mu.Lock()
	defer in.mu.Unlock()
	if _, repeat := in.webhooks[id]; err == nil && !repeat {
		in.webhooks[id] = arrival{decidedAt, now.Sub(decidedAt)}
	}
	return err
}

func (in *inbox) takeToken(token []byte, now time.Time) error {
	_, rest, _ := strings.Cut(string(token), ".")
	payload, _, _ := strings.Cut(rest, ".")
	var claims struct {
		Transaction string `json:"txn"`
	}
	if err := json.NewDecoder(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(payload))).Decode(&claims); err != nil {
		return err
	}
	n, err := strconv.Atoi(claims.Transaction)
	in.mu.Lock()
	defer in.mu.Unlock()
	if _, repeat := in.revoked[n]; err == nil && !repeat {
		in.revoked[n] = now
	}
	return err
}
