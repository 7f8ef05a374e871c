package verdicts

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
)

var orderFormat = bus.Format{Name: "order", Newest: newestPlanFormat}

// A lane message is two lines of JSON: the order, then its plan. The plan is
// most of the bytes and seldom differs, so each side converts it only once.

// EncodedPlan is a plan that is ready for any number of lane messages.
type EncodedPlan struct {
	json   []byte
	format int
}

// EncodePlan converts a plan.
func EncodePlan(p *verification.Plan) (EncodedPlan, error) {
	data, err := wire.Marshal(p)
	return EncodedPlan{data, planFormat(p)}, err
}

// EncodeOrder makes the lane message of an order with no Plan, and its plan.
func EncodeOrder(o *verification.Order, key string, plan EncodedPlan) (*nats.Msg, error) {
	msg, err := orderFormat.At(formatOf(o, plan.format)).Encode(bus.LaneSubject(o.Class, key), o)
	if err != nil {
		return nil, err
	}
	msg.Data = append(append(msg.Data, '\n'), plan.json...)
	return msg, nil
}

// ageHeader says for how many microseconds an ingest had a request before it wrote the order.
// With the stream's own timestamp, that gives the order's age without comparing two clocks.
const ageHeader = "Fl-Age"

// SetAge notes on a lane message how old its request is. Call it just before each write.
func SetAge(msg *nats.Msg, age time.Duration) {
	msg.Header.Set(ageHeader, strconv.FormatInt(age.Microseconds(), 10))
}

// AgeWhenStored reads what SetAge noted. It is zero for an order of the first release.
func AgeWhenStored(header nats.Header) time.Duration {
	micros, _ := strconv.ParseInt(header.Get(ageHeader), 10, 64)
	return time.Duration(micros) * time.Microsecond
}

const maxKnownPlans = 4096

// OrderDecoder reads lane messages. The zero value is ready for concurrent use.
type OrderDecoder struct {
	mu    sync.Mutex
	plans map[string]*verification.Plan
}

// Decode reads what EncodeOrder wrote.
func (d *OrderDecoder) Decode(header nats.Header, data []byte) (*verification.Order, error) {
	first, second, _ := bytes.Cut(data, []byte{'\n'})
	o := &verification.Order{}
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
	o.Plan = &verification.Plan{}
	if err := json.Unmarshal(second, o.Plan); err != nil {
		return nil, fmt.Errorf("decode the plan: %w", err)
	}
	if d.plans == nil || len(d.plans) >= maxKnownPlans {
		d.plans = map[string]*verification.Plan{}
	}
	d.plans[string(second)] = o.Plan
	return o, nil
}
