package breakers

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nyaruka/phonenumbers"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/admin"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// commandWait is long enough for a standby consumer to take over from a dead one.
const commandWait = 8 * time.Second

// Listing is the answer to GET /admin/v1/breakers.
type Listing struct {
	Breakers []Breaker `json:"breakers"`
}

// Order is the body of an action on a breaker. An empty country is the whole provider.
type Order struct {
	Provider string `json:"provider"`
	Country  string `json:"country,omitempty"`
	Reason   string `json:"reason"`
}

// Receipt is the answer to an Order.
type Receipt struct {
	// Applied is false when the order is stored and no fuser has acted on it yet.
	Applied bool    `json:"applied"`
	Breaker Breaker `json:"breaker"`
}

// Routes adds the breakers' part of the operator API.
func (v *View) Routes(mux *admin.Mux) {
	mux.Handle("GET /admin/v1/breakers", admin.View, admin.OwnTenants, func(w http.ResponseWriter, r *admin.Request) error {
		if r.Confined() {
			wire.WriteJSON(w, http.StatusOK, Listing{withoutTraffic(v.List())})
		} else {
			wire.WriteJSON(w, http.StatusOK, Listing{v.Describe(r.Context())})
		}
		return nil
	})
	for _, action := range []health.Action{health.Force, health.Release, health.Reset, health.Drill} {
		mux.Handle("POST /admin/v1/breakers/"+string(action), admin.Operate, admin.AllTenants, func(w http.ResponseWriter, r *admin.Request) error {
			return v.serveOrder(w, r, action)
		})
	}
}

// withoutTraffic keeps what bears on any tenant's verdicts: each provider's state, and the countries
// where its calls are stopped. The other countries would show where other tenants have customers.
func withoutTraffic(list []Breaker) []Breaker {
	list = slices.DeleteFunc(list, func(b Breaker) bool {
		return b.Country != health.AllCountries && b.State == health.Closed && b.PausedUntil.IsZero()
	})
	for i := range list {
		list[i].Why = records.BriefWhy(list[i].Cause)
	}
	return list
}

func (v *View) serveOrder(w http.ResponseWriter, r *admin.Request, action health.Action) error {
	var order Order
	if err := r.Decode(&order); err != nil {
		return err
	}
	key, problem := v.keyOf(order)
	if problem != nil {
		return problem
	}
	err := r.Audit(records.Operator{Action: "breaker." + string(action), Reason: order.Reason, Provider: key.Provider, Country: key.Country})
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(r.Context(), commandWait)
	defer cancel()
	command := health.Command{Key: key, Action: action, By: r.Operator, Reason: strings.TrimSpace(order.Reason)}
	a, err := v.ask(ctx, Entry{Command: &command}, func(msg *nats.Msg) error {
		_, err := v.deps.Bus.Append(ctx, msg)
		return err
	})
	status := http.StatusOK
	switch {
	case errors.Is(err, errUnanswered):
		status = http.StatusAccepted
	case err != nil:
		return err
	case a.Refusal != "":
		return streams.NewProblem(streams.CodeInvalidRequest, key.String()+": "+a.Refusal)
	}
	if action == health.Reset {
		v.applyPause(pause{Key: key})
		v.announce(subjectPauses, pause{Key: key, Source: v.deps.ID})
	}
	v.mu.Lock()
	breaker := v.replicaOf(key).describe()
	v.mu.Unlock()
	wire.WriteJSON(w, status, Receipt{Applied: status == http.StatusOK, Breaker: breaker})
	return nil
}

// keyOf refuses a misspelt name, which would force open a breaker that guards nothing.
func (v *View) keyOf(order Order) (health.Key, *streams.Problem) {
	key := health.Key{Provider: order.Provider, Country: strings.ToUpper(strings.TrimSpace(order.Country))}
	if key.Country == "" || key.Country == "ALL" {
		key = key.Whole()
	}
	if slices.ContainsFunc(v.List(), func(b Breaker) bool { return b.Key == key }) {
		return key, nil
	}
	providers := SettingsOf(v.deps.Config.Get()).Providers
	if _, known := providers[key.Provider]; !known {
		return key, wire.Invalid("provider", "must be one of "+strings.Join(slices.Sorted(maps.Keys(providers)), ", "))
	}
	if !phonenumbers.GetSupportedRegions()[key.Country] && key.Country != phonenumbers.REGION_CODE_FOR_NON_GEO_ENTITY {
		return key, wire.Invalid("country", "must be an ISO code such as DE or GB, or * for the whole provider")
	}
	return key, nil
}
