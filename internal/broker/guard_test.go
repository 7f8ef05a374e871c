package broker_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/broker"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/disktest"
)

func TestAWriteThatFailsBetweenTwoLooksAtTheDiskRestartsTheServer(t *testing.T) {
	dir := disktest.Small(t, 48)
	bustest.Simulate(t, func(t *testing.T) {
		server := must(broker.StartGuarded(broker.Options{Dir: dir, Config: parse(twoTenants), Log: quiet}))
		defer server.Stop()
		b := must(bus.Connect("nats://127.0.0.1:0", quiet, server.ClientOptions()...))
		defer b.Close()
		if err := b.Setup(t.Context(), bus.Limits{}); err != nil {
			t.Fatal(err)
		}
		verdict := func(key string) *nats.Msg {
			return &nats.Msg{Subject: bus.VerdictSubject(key), Data: make([]byte, 20_000)}
		}
		must(b.Append(t.Context(), verdict("before")))

		// No time passes, so the guard never sees the disk full.
		free := disktest.Fill(t, dir, 0)
		if err := b.Conn.PublishMsg(verdict("failed")); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		free()
		if time.Sleep(time.Second); server.Room() == nil {
			t.Error("the failed write went unnoticed")
		}

		time.Sleep(5 * time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), bus.AttemptTimeout)
		defer cancel()
		_, writeErr := b.Append(ctx, verdict("after"))
		_, readErr := b.Last(ctx, bus.StreamVerdicts, bus.VerdictSubject("before"))
		if err := errors.Join(server.Room(), writeErr, readErr); err != nil {
			t.Error(err)
		}
	})
}
