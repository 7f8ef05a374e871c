package app

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/auditor"
	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/config"
)

func (p *Process) connect() (err error) {
	o := p.options
	url, options := o.NATSURL, []nats.Option{nats.Name(p.env.ID)}
	switch password := o.Config.NATS.Password.Reveal(); {
	case url == "":
		if err := p.embed(); err != nil {
			return err
		}
		options = append(options, p.broker.ClientOptions()...)
	case password != "":
		options = append(options, serviceLogin(url, o.NATSOptions, p.env.Config)...)
		fallthrough
	default:
		options = append(options, o.NATSOptions...)
	}
	if p.env.Bus, err = bus.Connect(url, o.Log, options...); err != nil {
		return err
	}
	p.closers = append(p.closers, p.env.Bus.Close)
	return nil
}

// serviceLogin logs in with nats.password, as it stands at each reconnection,
// unless the flags or the URL have credentials of their own.
func serviceLogin(url string, given []nats.Option, cfg *config.Live) []nats.Option {
	var set nats.Options
	for _, option := range given {
		_ = option(&set) // Connect reports a bad one
	}
	if strings.Contains(url, "@") || set.User != "" || set.Token != "" || set.Nkey != "" || set.UserJWT != nil {
		return nil
	}
	return []nats.Option{nats.UserInfoHandler(func() (string, string) { return config.ServiceUser, cfg.Get().NATS.Password.Reveal() })}
}

var errNeedsCluster = errors.New("nats.replicas is above 1, which needs a cluster: give --nats-url")

func (p *Process) embed() (err error) {
	o := p.options
	if o.Config.NATS.Replicas > 1 {
		return errNeedsCluster
	}
	// A newer release's folder is refused before the server writes to it.
	if err := audit.CheckFormat(auditor.Folder(o.DataDir)); err != nil {
		return err
	}
	lock, err := lockDir(o.DataDir)
	if err != nil {
		return err
	}
	p.closers = append(p.closers, func() { lock.Close() })
	p.broker, err = broker.Start(broker.Options{
		Dir: filepath.Join(o.DataDir, "nats"), Listen: o.NATSListen, TLS: p.certificate.config(), Config: o.Config, Log: o.Log,
	})
	if err != nil {
		return err
	}
	p.closers = append(p.closers, p.broker.Stop)
	return nil
}

// lockDir keeps a second server off the streams, which NATS itself does not.
func lockDir(dir string) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	lock, err := vfs.Default.Lock(filepath.Join(dir, "LOCK"))
	if err != nil {
		return nil, fmt.Errorf("lock %s, which another process may be using: %w", dir, err)
	}
	return lock, nil
}
