package deliver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/alerts"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
)

const alertTimeout = 10 * time.Second

// alertRetry is the retry schedule of every channel. It lasts about a day, with
// short pauses, so that a channel that is back gets its alerts soon.
var alertRetry = slices.Concat(
	[]time.Duration{time.Second, 2 * time.Second, 5 * time.Second, 10 * time.Second},
	slices.Repeat([]time.Duration{30 * time.Second}, 20),
	slices.Repeat([]time.Duration{5 * time.Minute}, 288),
)

// Notify stores a notice for every channel of its audience, to be sent after the one with the id after.
func (e *Engine) Notify(ctx context.Context, n alerts.Notice, to *alerts.Audience, after string) error {
	d, err := alertOf(n)
	if err != nil {
		return err
	}
	d.After = after
	dir, h := e.endpoints(), &handover{Delivery: d, Audience: to}
	if err := e.fanOut(ctx, dir.wanting(alertsQueue, "", ""), h); err != nil || !e.MayLackChannels(dir.config) {
		return err
	}
	return e.handOver(ctx, alertsQueue, h)
}

// MayLackChannels reports whether another process may have a channel that cfg lacks.
func (e *Engine) MayLackChannels(cfg *config.Config) bool {
	return e.peers.MayLack(cfg, "", time.Now())
}

// deliveryFor gives what an endpoint gets of h, or false for a channel outside the alert's audience.
func (h *handover) deliveryFor(to *endpoint) (_ delivery, gets bool, _ error) {
	channel, isChannel := to.sender.(alertSender)
	if !isChannel {
		return h.Delivery, true, nil
	}
	n, err := noticeOf(&h.Delivery)
	if err != nil {
		return delivery{}, false, err
	}
	n, gets = h.Audience.NoticeFor(channel.Alert, n)
	d, err := alertOf(n)
	d.After = h.Delivery.After
	return d, gets, err
}

func noticeOf(d *delivery) (n alerts.Notice, _ error) {
	if err := json.Unmarshal(d.Body, &n); err != nil {
		return n, fmt.Errorf("decode an alert: %w", err)
	}
	return n, nil
}

func alertOf(n alerts.Notice) (delivery, error) {
	body, err := wire.Marshal(n)
	return delivery{ID: n.ID, Type: n.Type(), Event: n.Key, CreatedAt: n.At, Body: body}, err
}

// alertSender posts notices to one channel.
type alertSender struct{ config.Alert }

func (s alertSender) request(_ context.Context, d *delivery) (request, error) {
	n, err := noticeOf(d)
	if err != nil {
		return request{}, err
	}
	m, err := alerts.Render(s.Alert, n)
	if err != nil {
		return request{}, err
	}
	r := request{url: m.URL, header: m.Header, body: m.Body}
	if s.Type == config.AlertWebhook {
		err = sign(r, d.ID, s.Secret)
	}
	return r, err
}

func (s alertSender) refusal(status int, _ []byte) string {
	transient := status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
	if status/100 != 4 || transient || s.Type == config.AlertWebhook {
		return ""
	}
	return "refused"
}

// samples gives a firing notice and its resolution, so a test leaves no incident open.
func (alertSender) samples(now time.Time) ([]delivery, error) {
	n := alerts.Notice{
		Incident: "fuseline-test-" + rand.Text(), Key: "test", Severity: records.SeverityInfo, At: now, Since: now,
		Summary: "This is a test of the alert channel", Meanwhile: "Nothing is wrong",
	}
	var both []delivery
	for _, n.Status = range []string{alerts.StatusFiring, alerts.StatusResolved} {
		n.ID = "msg_" + rand.Text()
		d, err := alertOf(n)
		if err != nil {
			return nil, err
		}
		both = append(both, d)
	}
	return both, nil
}
