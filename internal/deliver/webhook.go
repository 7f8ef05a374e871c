package deliver

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
)

// The types of an Event.
const (
	TypeVerdict    = "verification.decided"
	TypeCall       = "call.completed"
	TypeRevocation = "revocation.accepted"
	typeTest       = "webhook.test"
)

// Event is something that a tenant's webhooks may want to hear of.
type Event struct {
	Tenant string
	// ID names what the event is about. Operators see it, so it holds no number.
	ID   string
	Type string
	// Decision is a verdict's, for the endpoints that filter by it.
	Decision string
	Time     time.Time
	// Received is when the request came that led to the event. An erasure after that takes the delivery.
	Received time.Time
	// Phone is the number that the event is about, if Data does not give it.
	Phone string
	// Data is sent unchanged, except that white space between its tokens is removed.
	Data json.RawMessage
}

// Publish stores a delivery for each of the tenant's endpoints that wants the
// event. After an error, call it again: the same ID, Type and Data are the same
// delivery, stored once while it waits and always sent under one webhook-id.
func (e *Engine) Publish(ctx context.Context, event Event) error {
	dir := e.endpoints()
	endpoints, unsure := dir.wanting(event.Tenant, event.Type, event.Decision), e.peers.MayLack(dir.config, event.Tenant, event.Received)
	if len(endpoints) == 0 && !unsure {
		return nil
	}
	d, err := webhookOf(event)
	if err != nil {
		return err
	}
	h := &handover{Delivery: d, Decision: event.Decision}
	if err := e.fanOut(ctx, endpoints, h); err != nil || !unsure {
		return err
	}
	return e.handOver(ctx, event.Tenant, h)
}

// PublishRevocation is Publish for an accepted revocation.
func (e *Engine) PublishRevocation(ctx context.Context, tenant, id string, acceptedAt time.Time, data json.RawMessage) error {
	return e.Publish(ctx, Event{Tenant: tenant, ID: id, Type: TypeRevocation, Time: acceptedAt, Received: acceptedAt, Data: data})
}

func wants(w config.Webhook, eventType, decision string) bool {
	if len(w.Events) > 0 && !slices.Contains(w.Events, eventType) {
		return false
	}
	return eventType != TypeVerdict || len(w.Decisions) == 0 ||
		slices.Contains(w.Decisions, fusion.Decision(decision))
}

func webhookOf(event Event) (delivery, error) {
	body, err := wire.Marshal(struct {
		Type      string          `json:"type"`
		Timestamp time.Time       `json:"timestamp"`
		Data      json.RawMessage `json:"data"`
	}{event.Type, event.Time.UTC(), event.Data})
	if err != nil {
		return delivery{}, fmt.Errorf("encode a %s event: %w", event.Type, err)
	}
	id := "msg_" + bus.Hash(event.Tenant, event.Type, event.ID, string(event.Data))
	return delivery{ID: id, Type: event.Type, Event: event.ID, CreatedAt: time.Now().UTC(), Body: body, Received: event.Received, Phone: event.Phone}, nil
}

// webhookSender speaks Standard Webhooks.
type webhookSender struct{ config.Webhook }

func (s webhookSender) request(_ context.Context, d *delivery) (request, error) {
	r := request{url: s.URL, header: http.Header{"Content-Type": {"application/json"}}, body: d.Body}
	return r, sign(r, d.ID, s.Secret, s.PreviousSecret)
}

func (webhookSender) refusal(int, []byte) string { return "" }

func (webhookSender) samples(now time.Time) ([]delivery, error) {
	d, err := webhookOf(Event{ID: rand.Text(), Type: typeTest, Time: now, Data: []byte(`{"test":true}`)})
	return []delivery{d}, err
}

// sign adds the Standard Webhooks headers, with a signature for each secret that is set.
func sign(r request, id string, secrets ...config.Secret) error {
	now := time.Now()
	var signatures []string
	for _, secret := range secrets {
		if secret == "" {
			continue
		}
		signer, err := standardwebhooks.NewWebhook(secret.Reveal())
		if err != nil {
			return errors.New("the signing secret is malformed")
		}
		signature, err := signer.Sign(id, now, r.body)
		if err != nil {
			return fmt.Errorf("sign a webhook: %w", err)
		}
		signatures = append(signatures, signature)
	}
	r.header.Set(standardwebhooks.HeaderWebhookID, id)
	r.header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if len(signatures) > 0 {
		r.header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	return nil
}
