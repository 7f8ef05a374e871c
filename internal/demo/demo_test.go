package demo

import (
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// The story itself is tested in test/e2e.

const anyPort = "127.0.0.1:0"

func options(dataDir string) Options {
	return Options{DataDir: dataDir, Listen: anyPort, AdminListen: anyPort, NATSListen: anyPort, Out: io.Discard, Log: slog.New(slog.DiscardHandler)}
}

func TestSecretsAreFixedOnlyOnLoopback(t *testing.T) {
	for _, open := range []func(*Options) *string{
		func(o *Options) *string { return &o.Listen },
		func(o *Options) *string { return &o.AdminListen },
		func(o *Options) *string { return &o.NATSListen },
	} {
		o := options("")
		*open(&o) = ":0"
		loopback, err := checkListeners(o)
		if s := newSecrets(loopback); err != nil || s.key == fixedKey || s.token == fixedToken {
			t.Errorf("%+v: got %+v, %v", o, s, err)
		}
	}
	if got := reachable("nats://[::]:4222"); got != "nats://127.0.0.1:4222" {
		t.Errorf("a listener on every address is reached at %s", got)
	}
}

func TestRefusals(t *testing.T) {
	taken, err := net.Listen("tcp", anyPort)
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	busy := options("")
	busy.NATSListen = taken.Addr().String()

	used := options(t.TempDir())
	if err := os.Mkdir(filepath.Join(used.DataDir, "audit"), 0o700); err != nil {
		t.Fatal(err)
	}
	for want, o := range map[string]Options{busy.NATSListen + " is taken.*--nats-listen": busy, "data that the demo did not make": used} {
		if err := Run(t.Context(), o); err == nil || !regexp.MustCompile(want).MatchString(err.Error()) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
