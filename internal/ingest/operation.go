package ingest

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/lanes"
	"github.com/fuseline/fuseline/streams"
)

// operation is one thing that a tenant can ask for, on either transport.
type operation struct {
	name    string // in metrics and service discovery
	subject string // empty: HTTP only
	pattern string // empty: NATS only
	// admit runs on the transport's own goroutine, so it must not wait.
	admit func(*request) (work, *streams.Problem)
	// alwaysP0 is set if neither the key nor the body chooses the class.
	alwaysP0 bool
	// readOnly is set if it stores nothing, and so goes on when the disk is nearly full.
	readOnly bool

	arrivals chan *request
	counters counters
}

// work carries out an admitted request. An error that is no *streams.Problem
// is a 503, which promises that nothing was stored.
type work func(ctx context.Context) (answer, error)

type answer struct {
	status int
	body   []byte
}

func jsonAnswer(status int, v any) (answer, error) {
	body, err := wire.Marshal(v)
	return answer{status, body}, err
}

func accepted(id string) (answer, error) {
	return jsonAnswer(http.StatusAccepted, streams.Accepted{ID: id, State: streams.StateAccepted})
}

// request is what a transport received, and who sent it.
type request struct {
	received time.Time
	body     []byte
	secret   string
	// account is the tenant whose NATS account it came from, if any.
	account string
	replyTo string
	address netip.Addr
	// pathID is the {id} of an HTTP route.
	pathID string
	async  bool

	config *config.Config
	tenant *config.Tenant
	key    *config.Key
	class  lanes.Class
}

// mayUse reports whether the key may ask for a feature, and read its verdicts.
func (r *request) mayUse(feature string) bool {
	return len(r.key.Features) == 0 || slices.Contains(r.key.Features, feature)
}

// chooseClass takes the class that the caller named, if its key allows it.
func (r *request) chooseClass(name string) *streams.Problem {
	if name == "" {
		return nil
	}
	class, err := lanes.ParseClass(name)
	if err != nil {
		return wire.Invalid("class", "must be p0, p1, p2 or p3")
	}
	if !slices.Contains(r.key.Classes, class) {
		return wire.Fault(streams.CodeClassForbidden, "class", class.String()+" is not allowed for this key")
	}
	r.class = class
	return nil
}
