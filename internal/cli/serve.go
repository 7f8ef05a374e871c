package cli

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
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/lanes"
)

type logFlags struct {
	LogLevel  slog.Level `name:"log.level" aliases:"log-level" default:"info" help:"debug, info, warn or error."`
	LogFormat string     `name:"log.format" aliases:"log-format" default:"logfmt" enum:"logfmt,json" help:"logfmt or json."`
}

func (f logFlags) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

type serverFlags struct {
	Config      string        `default:"fuseline.yaml" placeholder:"FILE" help:"The config file (${default}), read again on SIGHUP."`
	DataDir     string        `default:"fuseline-data" placeholder:"DIR" help:"Where the embedded NATS server and the auditor keep their data (${default})."`
	AdminListen string        `default:"127.0.0.1:8081" help:"The address of the console, the operator API and the metrics."`
	ListenCert  string        `placeholder:"FILE" and:"listen-tls" help:"A PEM certificate, to serve TLS on every listener."`
	ListenKey   string        `placeholder:"FILE" and:"listen-tls" help:"Its private key."`
	DrainDelay  time.Duration `default:"0s" help:"How long to stay unready after SIGTERM before refusing requests."`
	logFlags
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

type publicFlags struct {
	Listen string `default:"127.0.0.1:8080" help:"The address of the public API."`
}

type serveCmd struct {
	serverFlags
	publicFlags
	NATSListen string `name:"nats-listen" default:"127.0.0.1:4222" help:"The address of the embedded NATS server."`
	NATSURL    string `name:"nats-url" placeholder:"URL" help:"An external NATS server to use instead."`
}

func (c *serveCmd) Run(ctx context.Context, s *Session) error {
	return c.serve(ctx, s, app.Options{Roles: app.AllRoles, Listen: c.Listen, NATSListen: c.NATSListen, NATSURL: c.NATSURL})
}

type roleFlags struct {
	versionFlag
	serverFlags
	NATSURL string `name:"nats-url" env:"NATS_URL" default:"nats://127.0.0.1:4222" help:"The NATS servers, separated by commas."`
}

func (f *roleFlags) serveRole(ctx context.Context, s *Session, o app.Options) error {
	if o.NATSURL = f.NATSURL; o.NATSURL == "" {
		return usageError(errors.New("--nats-url is empty"))
	}
	return f.serve(ctx, s, o)
}

type ingestCmd struct {
	roleFlags
	publicFlags
}

func (c *ingestCmd) Run(ctx context.Context, s *Session) error {
	return c.serveRole(ctx, s, app.Options{Roles: app.Roles{Ingest: true}, Listen: c.Listen})
}

type fuserCmd struct {
	roleFlags
	Lanes []lanes.Class `default:"p0,p1,p2,p3" help:"The lanes to serve."`
}

func (c *fuserCmd) Run(ctx context.Context, s *Session) error {
	return c.serveRole(ctx, s, app.Options{Roles: app.Roles{Fuser: true}, Lanes: c.Lanes})
}

type auditorCmd struct{ roleFlags }

func (c *auditorCmd) Run(ctx context.Context, s *Session) error {
	return c.serveRole(ctx, s, app.Options{Roles: app.Roles{Auditor: true}})
}

func (f *serverFlags) serve(ctx context.Context, s *Session, o app.Options) (err error) {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)

	o.ConfigPath, o.DataDir, o.AdminListen, o.DrainDelay = f.Config, f.DataDir, f.AdminListen, f.DrainDelay
	o.CertFile, o.KeyFile, o.Log = f.ListenCert, f.ListenKey, f.logger(s.Stderr)
	if o.Config, err = config.Load(f.Config); errors.Is(err, os.ErrNotExist) {
		return usageError(fmt.Errorf("%w\nWrite one with `fuseline init`, or name one with --config", err))
	} else if err != nil {
		return usageError(err)
	}
	if o.NATSOptions, err = f.NATS.options(); err != nil {
		return usageError(err)
	}
	process, err := app.Open(o)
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
