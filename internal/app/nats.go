package app

import (
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

// Broker is a NATS server inside the process. It is an interface so that the
// binaries that embed none do not link one.
type Broker interface {
	URL() string
	// ClientOptions connect the process to it.
	ClientOptions() []nats.Option
	// Reload applies a new config, or keeps the old one and says why.
	Reload(*config.Config) error
	// Room fails while its disk has no room for new work.
	Room() error
	Stop()
}

func (p *Process) connect() (err error) {
	o := p.options
	url, options := o.NATSURL, []nats.Option{nats.Name(p.id)}
	if url == "" {
		if p.broker, err = o.Embed(o, p.certificate.config()); err != nil {
			return err
		}
		p.closers = append(p.closers, p.broker.Stop)
		options = append(options, p.broker.ClientOptions()...)
	} else {
		options = slices.Concat(options, serviceLogin(url, o.NATSOptions, p.config), o.NATSOptions)
	}
	if p.bus, err = bus.Connect(url, o.Log, options...); err != nil {
		return err
	}
	p.closers = append(p.closers, p.bus.Close)
	return nil
}

// serviceLogin logs in with the config's nats.password, read anew at each
// reconnection. It returns nothing if there is none, or if the flags or the URL
// have credentials.
func serviceLogin(url string, given []nats.Option, cfg *config.Live) []nats.Option {
	var set nats.Options
	for _, option := range given {
		_ = option(&set) // Connect reports a bad one
	}
	hasCredentials := strings.Contains(url, "@") || set.User != "" || set.Token != "" || set.Nkey != "" || set.UserJWT != nil
	if hasCredentials || cfg.Get().NATS.Password == "" {
		return nil
	}
	return []nats.Option{nats.UserInfoHandler(func() (string, string) { return config.ServiceUser, cfg.Get().NATS.Password.Reveal() })}
}
