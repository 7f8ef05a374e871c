package deliver

import "time"

// The states of an endpoint.
const (
	StateOK       = "ok"
	StateFailing  = "failing"  // tried one delivery at a time
	StateDisabled = "disabled" // not tried until an operator enables it
)

// Why a delivery became a dead letter.
const (
	CauseExhausted   = "attempts_exhausted"
	CauseRefused     = "refused"
	CauseDisabled    = "endpoint_disabled"
	CauseRemoved     = "endpoint_removed"
	CauseBacklogFull = "backlog_full"
)

// Endpoints is the answer to GET /admin/v1/webhooks.
type Endpoints struct {
	Endpoints []EndpointStatus `json:"endpoints"`
}

// EndpointStatus is how one endpoint is doing.
type EndpointStatus struct {
	// Endpoint is "TENANT/NAME", "caep:TENANT/NAME" or "alert:NAME".
	Endpoint string `json:"endpoint"`
	// Kind is webhook, caep or alert.
	Kind   string `json:"kind"`
	Tenant string `json:"tenant,omitempty"`
	Name   string `json:"name"`
	// Host is all that is shown of the URL, whose path may be a secret.
	Host  string    `json:"host"`
	State string    `json:"state"`
	Since time.Time `json:"since,omitzero"`
	Error string    `json:"error,omitempty"`

	Backlog       int       `json:"backlog"`
	MaxBacklog    int       `json:"max_backlog"`
	DeadLetters   int       `json:"dead_letters"`
	FullSince     time.Time `json:"full_since,omitzero"`
	DroppingSince time.Time `json:"dropping_since,omitzero"`
}

// Deliveries is the answer to GET /admin/v1/webhooks/deliveries and
// /admin/v1/webhooks/dead-letters, which take endpoint, id, from, to and limit.
type Deliveries struct {
	Deliveries []DeliveryStatus `json:"deliveries"`
	// More says that the limit cut the list short.
	More bool `json:"more"`
}

// DeliveryStatus is a waiting delivery or a dead letter, without its body.
type DeliveryStatus struct {
	ID        string    `json:"id"`
	Endpoint  string    `json:"endpoint"`
	Type      string    `json:"type"`
	Event     string    `json:"event,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	Tries     int       `json:"tries"`
	// Attempts are the latest tries.
	Attempts      []Attempt `json:"attempts"`
	NextAttemptAt time.Time `json:"next_attempt_at,omitzero"`

	Cause       string    `json:"cause,omitempty"`
	DiedAt      time.Time `json:"died_at,omitzero"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	Replays     int       `json:"replays,omitempty"`
	DeliveredAt time.Time `json:"delivered_at,omitzero"`
}

// Attempt is one request. Error is empty if it was delivered.
type Attempt struct {
	At        time.Time `json:"at"`
	Status    int       `json:"status,omitempty"`
	Error     string    `json:"error,omitempty"`
	LatencyMS int64     `json:"latency_ms"`
}

// Action is the body of POST /admin/v1/webhooks/test, which answers with an
// Attempt, and of /admin/v1/webhooks/enable, which answers with an EndpointStatus.
type Action struct {
	Endpoint string `json:"endpoint"`
	Reason   string `json:"reason"`
}

// Replay is the body of POST /admin/v1/webhooks/replay. It names one dead letter
// by ID, or those created between From and To, or All of them.
type Replay struct {
	Endpoint string `json:"endpoint"`
	Reason   string `json:"reason"`
	ID       string `json:"id,omitempty"`
	From     string `json:"from,omitempty"`
	To       string `json:"to,omitempty"`
	All      bool   `json:"all,omitempty"`
	// Undelivered leaves out what an earlier replay has delivered.
	Undelivered bool `json:"undelivered,omitempty"`
}

// Replayed is the answer to a Replay.
type Replayed struct {
	Replayed int `json:"replayed"`
	// Left is how many more matched, for which the backlog had no room.
	Left int `json:"left"`
}
