// Package bus is the service's side of NATS: the connection, the streams, the
// stored formats with their versions, and the few ways that roles read and
// write them. Everything here is safe for concurrent use.
package bus

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Bus is one process's connection.
type Bus struct {
	Conn *nats.Conn
	JS   jetstream.JetStream
	// State holds small shared values: snapshots, leases and keys. Setup sets it.
	State jetstream.KeyValue

	log     *slog.Logger
	away    atomic.Bool
	outages atomic.Uint64
	faults  writeFaults

	losses lossSignals

	mu          sync.Mutex
	reconnected chan struct{}
	asked       Limits // by this process
	limits      Limits // the fleet's
	declared    map[string]jetstream.StreamConfig
	streams     map[string]jetstream.Stream
	unsent      map[string]*sharedRead // by stream
}

// Connect returns at once, and keeps trying to reach the server for ever.
func Connect(url string, log *slog.Logger, options ...nats.Option) (*Bus, error) {
	b := &Bus{
		log:         log,
		faults:      writeFaults{found: make(chan struct{}, 1), byStream: map[string]WriteFault{}, loggedAt: map[string]time.Time{}},
		reconnected: make(chan struct{}),
		declared:    map[string]jetstream.StreamConfig{},
		streams:     map[string]jetstream.Stream{},
		unsent:      map[string]*sharedRead{},
	}
	conn, err := nats.Connect(url, append([]nats.Option{
		nats.RetryOnFailedConnect(true),
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(250 * time.Millisecond),
		// With a buffer, a request refused during an outage would be stored after it.
		nats.ReconnectBufSize(-1),
		nats.PingInterval(1500 * time.Millisecond),
		nats.FlusherTimeout(5 * time.Second),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(b.onDisconnect),
		nats.ReconnectHandler(b.onReconnect),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reported a fault", "err", err) }),
	}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	b.Conn = conn
	if b.JS, err = jetstream.New(conn); err != nil {
		conn.Close()
		return nil, fmt.Errorf("open JetStream: %w", err)
	}
	return b, nil
}

func (b *Bus) onDisconnect(_ *nats.Conn, err error) {
	b.away.Store(true)
	b.outages.Add(1)
	b.faults.interruptions.Add(1)
	b.forgetFaults(time.Now())
	b.log.Warn("NATS is away", "err", err)
}

// Away reports a lost connection, a moment later than Connected does. Until then it
// takes no lock, where Connected waits for any write that is under way.
func (b *Bus) Away() bool { return b.away.Load() && !b.Conn.IsConnected() }

// Outages counts the times that the connection was lost.
func (b *Bus) Outages() uint64 { return b.outages.Load() }

func (b *Bus) onReconnect(*nats.Conn) {
	b.away.Store(false)
	b.faults.interruptions.Add(1)
	b.log.Info("NATS is back")
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.reconnected)
	b.reconnected = make(chan struct{})
}

// Reconnected is closed the next time the connection comes back. Plain
// messages sent meanwhile were missed.
func (b *Bus) Reconnected() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reconnected
}

// Connected is nil while the server can be reached.
func (b *Bus) Connected() error {
	if b.Conn.IsConnected() {
		return nil
	}
	if err := b.Conn.LastError(); err != nil {
		return fmt.Errorf("not connected: %w", err)
	}
	return errors.New("not connected")
}

// Close sends what is buffered, acks above all, and disconnects.
func (b *Bus) Close() {
	if b.Conn.IsConnected() {
		_ = b.Conn.FlushTimeout(2 * time.Second) // what is not acked is delivered again
	}
	b.Conn.Close()
}
