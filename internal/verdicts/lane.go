package verdicts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
)

var orderFormat = bus.Format{Name: "order", Newest: 1}

// A lane message is two lines of JSON: the order, then its plan. The plan is
// most of the bytes and seldom differs, so each side converts it only once.

// EncodeOrder makes the lane message of an order with no Plan, and its plan's JSON.
func EncodeOrder(o *Order, key string, plan []byte) (*nats.Msg, error) {
	msg, err := orderFormat.Encode(bus.LaneSubject(o.Class, key), o)
	if err != nil {
		return nil, err
	}
	msg.Data = append(append(msg.Data, '\n'), plan...)
	return msg, nil
}

const maxKnownPlans = 4096

// OrderDecoder reads lane messages. The zero value is ready for concurrent use.
type OrderDecoder struct {
	mu    sync.Mutex
	plans map[string]*Plan
}

// Decode reads what EncodeOrder wrote.
func (d *OrderDecoder) Decode(header nats.Header, data []byte) (*Order, error) {
	first, second, _ := bytes.Cut(data, []byte{'\n'})
	o := &Order{}
	if err := orderFormat.Decode(header, first, o); err != nil {
		return nil, err
	}
	if len(second) == 0 {
		return nil, errors.New("the order has no plan")
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if o.Plan = d.plans[string(second)]; o.Plan != nil {
		return o, nil
	}
	o.Plan = &Plan{}
	if err := json.Unmarshal(second, o.Plan); err != nil {
		return nil, fmt.Errorf("decode the plan: %w", err)
	}
	if d.plans == nil || len(d.plans) >= maxKnownPlans {
		d.plans = map[string]*Plan{}
	}
	d.plans[string(second)] = o.Plan
	return o, nil
}
