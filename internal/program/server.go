package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/carrier/vendors"
	"github.com/fuseline/fuseline/internal/config"
)

// LogFlags choose the log's level and format.
type LogFlags struct {
	LogLevel  slog.Level `name:"log.level" aliases:"log-level" default:"info" help:"debug, info, warn or error."`
	LogFormat string     `name:"log.format" aliases:"log-format" default:"logfmt" enum:"logfmt,json" help:"logfmt or json."`
}

// Logger returns a logger that writes to w.
func (f LogFlags) Logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// ServerFlags are the flags of every command that runs a process.
type ServerFlags struct {
	Config      string        `default:"fuseline.yaml" placeholder:"FILE" help:"The config file (${default}), read again on SIGHUP."`
	DataDir     string        `default:"fuseline-data" placeholder:"DIR" help:"Where the embedded NATS server and the auditor keep their data (${default})."`
	AdminListen string        `default:"127.0.0.1:8081" help:"The address of the console, the operator API and the metrics."`
	ListenCert  string        `placeholder:"FILE" and:"listen-tls" help:"A PEM certificate, to serve TLS on every listener."`
	ListenKey   string        `placeholder:"FILE" and:"listen-tls" help:"Its private key."`
	DrainDelay  time.Duration `default:"0s" help:"How long to stay unready after SIGTERM before refusing requests."`
	LogFlags
	NATS natsFlags `embed:"" group:"External NATS server"`
}

// natsFlags have the names and variables of the NATS CLI's.
type natsFlags struct {
	Creds    string `env:"NATS_CREDS" placeholder:"FILE" help:"A user credentials file."`
	NKey     string `name:"nkey" env:"NATS_NKEY" placeholder:"FILE" help:"An NKey seed file."`
	User     string `env:"NATS_USER" help:"A user name. Without any credentials, the config's nats.password is used."`
	Password string `env:"NATS_PASSWORD" help:"That user's password."`
	Token    string `env:"NATS_TOKEN" help:"A token."`
	TLSCert  string `name:"tlscert" env:"NATS_CERT" placeholder:"FILE" help:"A client certificate."`
	TLSKey   string `name:"tlskey" env:"NATS_KEY" placeholder:"FILE" help:"Its private key."`
	TLSCA    string `name:"tlsca" env:"NATS_CA" placeholder:"FILE" help:"The certificate authorities to trust."`
	TLSFirst bool   `name:"tlsfirst" help:"Start with the TLS handshake."`
}

func (f natsFlags) options() ([]nats.Option, error) {
	var options []nats.Option
	use := func(given bool, option nats.Option) {
		if given {
			options = append(options, option)
		}
	}
	use(f.Creds != "", nats.UserCredentials(f.Creds))
	use(f.User != "", nats.UserInfo(f.User, f.Password))
	use(f.Token != "", nats.Token(f.Token))
	use(f.TLSCert != "" || f.TLSKey != "", nats.ClientCert(f.TLSCert, f.TLSKey))
	use(f.TLSCA != "", nats.RootCAs(f.TLSCA))
	use(f.TLSFirst, nats.TLSHandshakeFirst())
	if f.NKey == "" {
		return options, nil
	}
	nkey, err := nats.NkeyOptionFromSeed(f.NKey)
	if err != nil {
		return nil, fmt.Errorf("--nkey: %w", err)
	}
	return append(options, nkey), nil
}

// PublicFlags are the flags of a process that serves the public API.
type PublicFlags struct {
	Listen string `default:"127.0.0.1:8080" help:"The address of the public API."`
}

// RoleFlags are the flags of a binary that runs one role on an external NATS server.
type RoleFlags struct {
	VersionFlag
	ServerFlags
	NATSURL string `name:"nats-url" env:"NATS_URL" default:"nats://127.0.0.1:4222" help:"The NATS servers, separated by commas."`
}

// ServeRole runs a process until ctx ends, with the flags added to o.
func (f *RoleFlags) ServeRole(ctx context.Context, s *Stdio, o app.Options) error {
	if o.NATSURL = f.NATSURL; o.NATSURL == "" {
		return UsageError(errors.New("--nats-url is empty"))
	}
	return f.Serve(ctx, s, app.Open, o)
}

// Serve adds the flags and the config file to o, opens a process, and runs it
// until ctx ends. SIGHUP reloads the config.
func (f *ServerFlags) Serve(ctx context.Context, s *Stdio, open func(app.Options) (*app.Process, error), o app.Options) (err error) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	o.ConfigPath, o.DataDir, o.AdminListen, o.DrainDelay = f.Config, f.DataDir, f.AdminListen, f.DrainDelay
	o.CertFile, o.KeyFile, o.Log = f.ListenCert, f.ListenKey, f.Logger(s.Stderr)
	if o.Config, err = config.Load(f.Config, vendors.Types()); errors.Is(err, os.ErrNotExist) {
		return UsageError(fmt.Errorf("%w\nWrite one with `fuseline init`, or name one with --config", err))
	} else if err != nil {
		return UsageError(err)
	}
	if o.NATSOptions, err = f.NATS.options(); err != nil {
		return UsageError(err)
	}
	process, err := open(o)
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-hangups:
				_ = process.Reload(ctx) // it logs why not
			}
		}
	}()
	return process.Run(ctx)
}
