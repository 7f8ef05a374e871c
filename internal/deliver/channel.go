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

// Notify stores a notice for every channel, to be sent after the one with the id after.
func (e *Engine) Notify(ctx context.Context, n alerts.Notice, after string) error {
	d, err := alertOf(n)
	if err != nil {
		return err
	}
	d.After = after
	dir, h := e.endpoints(), &handover{Delivery: d}
	if err := e.fanOut(ctx, dir.wanting(alertsQueue, "", ""), h); err != nil || !e.peers.MayLack(dir.config, "", n.At) {
		return err
	}
	return e.handOver(ctx, alertsQueue, h)
}

func alertOf(n alerts.Notice) (delivery, error) {
	body, err := wire.Marshal(n)
	return delivery{ID: n.ID, Type: n.Type(), Event: n.Key, CreatedAt: n.At, Body: body}, err
}

// alertSender posts notices to one channel.
type alertSender struct{ config.Alert }

func (s alertSender) request(_ context.Context, d *delivery) (request, error) {
	var n alerts.Notice
	if err := json.Unmarshal(d.Body, &n); err != nil {
		return request{}, fmt.Errorf("decode an alert: %w", err)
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
