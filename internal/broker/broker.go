// Package broker runs the embedded NATS server, and defines the accounts that
// keep tenants apart on it or on an external one. Both kinds of server are
// configured from the same text, so their accounts cannot differ.
package broker

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/config"
)

// Options are fixed for the life of a Broker, apart from Config.
type Options struct {
	// Dir holds the streams.
	Dir string
	// Listen is host:port, where port 0 picks a free one. If it is empty,
	// only this process can connect.
	Listen string
	// TLS, if set, is required of connections from outside this process.
	TLS    *tls.Config
	Config *config.Config
	Log    *slog.Logger
}

// Broker is a running server. It is safe for concurrent use.
type Broker struct {
	server  *server.Server
	options Options
	// self is this process's login. Its password is random, so that a change of
	// nats.password does not disconnect the process.
	self login

	mu       sync.Mutex
	accounts string
}

// Start returns once the streams are recovered and clients can connect.
func Start(o Options) (*Broker, error) {
	if o.Dir == "" {
		return nil, errors.New("start NATS: no data folder")
	}
	b := &Broker{options: o, self: login{
		User:      config.ServiceUser + ".embedded", // no tenant's name has a dot
		Password:  config.Secret(rand.Text()),
		InProcess: true,
	}}
	b.accounts = b.accountsFor(o.Config)
	options, err := b.serverOptions(b.accounts)
	if err == nil {
		b.server, err = server.NewServer(options)
	}
	if err != nil {
		return nil, fmt.Errorf("start NATS: %w", err)
	}
	log := &logger{log: o.Log, fatal: make(chan error, 1)}
	b.server.SetLogger(log, false, false)
	b.server.Start()
	for !b.server.ReadyForConnections(100 * time.Millisecond) {
		select {
		case err := <-log.fatal:
			b.Stop()
			return nil, fmt.Errorf("start NATS: %w", err)
		default:
		}
	}
	return b, nil
}

func (b *Broker) accountsFor(c *config.Config) string {
	service := []login{b.self}
	if c.NATS.Password != "" {
		service = append(service, login{User: config.ServiceUser, Password: c.NATS.Password})
	}
	return renderAccounts(c, service)
}

// syncInterval is how often streams are flushed to disk. A stream's writers wait
// during a flush, so it must be small: at the server's default of two minutes,
// flushing a flood's verdicts takes over a second.
const syncInterval = 2 * time.Second

func (b *Broker) serverOptions(accounts string) (*server.Options, error) {
	options := &server.Options{}
	if err := options.ProcessConfigString(accounts); err != nil {
		return nil, fmt.Errorf("read the accounts: %w", err)
	}
	options.ServerName, options.NoSigs = "fuseline", true
	options.JetStream, options.StoreDir = true, b.options.Dir
	options.SyncAlways = b.options.Config.NATS.Sync == config.SyncAlways
	options.SyncInterval = syncInterval
	options.TLS, options.TLSConfig = b.options.TLS != nil, b.options.TLS
	if b.options.Listen == "" {
		options.DontListen = true
		return options, nil
	}
	host, portText, _ := net.SplitHostPort(b.options.Listen)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("the address %q is not host:port", b.options.Listen)
	}
	options.Host, options.Port = host, int(port)
	if port == 0 {
		options.Port = server.RANDOM_PORT
	}
	return options, nil
}

// ClientOptions connect within this process, to the service's account.
func (b *Broker) ClientOptions() []nats.Option {
	return []nats.Option{nats.InProcessServer(b.server), nats.UserInfo(b.self.User, b.self.Password.Reveal())}
}

// URL is where other processes connect. The scheme is nats even under TLS,
// which clients learn of from the server.
func (b *Broker) URL() string {
	if address := b.server.Addr(); address != nil {
		return "nats://" + address.String()
	}
	return ""
}

// Reload puts c's tenants and passwords in force, and disconnects clients
// whose login no longer holds. After an error nothing has changed.
func (b *Broker) Reload(c *config.Config) error {
	if running := b.options.Config.NATS.Sync; c.NATS.Sync != running {
		return fmt.Errorf("nats.sync is %s, and changing it needs a restart", running)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	accounts := b.accountsFor(c)
	if accounts == b.accounts {
		return nil
	}
	// The server connects a new account's service imports only at the reload
	// after the one that adds it.
	for range 2 {
		options, err := b.serverOptions(accounts)
		if err == nil {
			err = b.server.ReloadOptions(options)
		}
		if err != nil {
			return fmt.Errorf("reload NATS: %w", err)
		}
	}
	b.accounts = accounts
	return nil
}

// Stop shuts the server down, and returns once its files are closed.
func (b *Broker) Stop() {
	b.server.Shutdown()
	b.server.WaitForShutdown()
}
