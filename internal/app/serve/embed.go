package serve

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/audit"
	"github.com/fuseline/fuseline/internal/app"
	"github.com/fuseline/fuseline/internal/archive"
	"github.com/fuseline/fuseline/internal/archivist"
	"github.com/fuseline/fuseline/internal/auditor"
	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/config"
)

var errNeedsCluster = errors.New("nats.replicas is above 1, which needs a cluster: give --nats-url")

// embedded is a single NATS server that holds the lock on the data folder.
type embedded struct {
	*broker.Broker
	lock io.Closer
}

func embed(o app.Options, certificate *tls.Config) (app.Broker, error) {
	if o.Config.NATS.Replicas > 1 {
		return nil, errNeedsCluster
	}
	// A newer release's folder is refused before the server writes to it.
	if err := errors.Join(audit.CheckFormat(auditor.Folder(o.DataDir)), archive.CheckFormat(archivist.Folder(o.DataDir))); err != nil {
		return nil, err
	}
	lock, err := lockDir(o.DataDir)
	if err != nil {
		return nil, err
	}
	server, err := broker.StartGuarded(broker.Options{
		Dir: filepath.Join(o.DataDir, "nats"), Listen: o.NATSListen, TLS: certificate, Config: o.Config, Log: o.Log,
	})
	if err != nil {
		lock.Close()
		return nil, err
	}
	return embedded{server, lock}, nil
}

func (e embedded) Reload(cfg *config.Config) error {
	if cfg.NATS.Replicas > 1 {
		return errNeedsCluster
	}
	return e.Broker.Reload(cfg)
}

func (e embedded) Stop() {
	e.Broker.Stop()
	e.lock.Close()
}

// lockDir stops a second process from using the data folder. NATS itself would
// let two servers write to the same streams.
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
