package bus

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	quorumSubject = statePrefix + "quorum"
	quorumTimeout = time.Second
	quorumPause   = 500 * time.Millisecond
	// LongestElection is how long JetStream may take to replace a leader. A process
	// stays ready that long, or every election would take the whole fleet out of service.
	LongestElection = 10 * time.Second
)

// Quorum watches whether a cluster can store what this process sends. A node
// that is cut off from its peers keeps its clients and answers their pings, so
// only a write can tell. If another node can write, the connection moves on.
type Quorum struct {
	bus  *Bus
	lost atomic.Bool
}

// NewQuorum makes a watch for b. It does nothing while streams have one replica.
func NewQuorum(b *Bus) *Quorum { return &Quorum{bus: b} }

// Check fails once writes have failed for longer than an election takes.
func (q *Quorum) Check() error {
	if q.lost.Load() {
		return errors.New("the cluster cannot store anything")
	}
	return nil
}

// Run watches until ctx ends.
func (q *Quorum) Run(ctx context.Context) error {
	b := q.bus
	for wrote := time.Now(); Pause(ctx, quorumPause); q.lost.Store(time.Since(wrote) > LongestElection) {
		if !b.replicated() || canWrite(ctx, b.Conn) {
			wrote = time.Now()
			continue
		}
		// Our own node is tried once more, in case the first write failed only because
		// of an election that has ended since.
		if b.Conn.IsConnected() && q.anyNodeCanWrite(ctx) && !canWrite(ctx, b.Conn) && ctx.Err() == nil {
			b.log.Warn("this NATS node is cut off from its cluster; moving to another", "node", b.Conn.ConnectedServerName())
			_ = b.Conn.ForceReconnect() // it fails only once the connection is closed
		}
	}
	return nil
}

// LongestPause is how long writes may fail with nothing wrong.
func (b *Bus) LongestPause() time.Duration {
	if b.replicated() {
		return LongestElection
	}
	return AttemptTimeout
}

func (b *Bus) replicated() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limits.Replicas > 1
}

func canWrite(ctx context.Context, conn *nats.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, quorumTimeout)
	defer cancel()
	js, err := jetstream.New(conn)
	if err == nil {
		_, err = js.Publish(ctx, quorumSubject, nil, jetstream.WithRetryAttempts(0))
	}
	return err == nil
}

// anyNodeCanWrite tries each known node on a connection of its own.
func (q *Quorum) anyNodeCanWrite(ctx context.Context) bool {
	ctx, found := context.WithCancel(ctx)
	defer found()
	var trying sync.WaitGroup
	for _, url := range slices.Concat(q.bus.Conn.Opts.Servers, q.bus.Conn.DiscoveredServers()) {
		trying.Go(func() {
			o := q.bus.Conn.Opts
			o.Url, o.Servers, o.Timeout = url, nil, quorumTimeout
			o.AllowReconnect, o.RetryOnFailedConnect, o.DisconnectedErrCB = false, false, nil
			if conn, err := o.Connect(); err == nil {
				defer conn.Close()
				if canWrite(ctx, conn) {
					found()
				}
			}
		})
	}
	trying.Wait()
	return ctx.Err() != nil
}
