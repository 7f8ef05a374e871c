package bus_test

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/lanes"
)

func TestAServerAtItsLimitFailsUntilThereIsRoom(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		s, err := server.NewServer(&server.Options{JetStream: true, JetStreamMaxStore: 100_000, StoreDir: t.TempDir(), DontListen: true, NoSigs: true, NoLog: true})
		must(t, err)
		s.Start()
		defer s.Shutdown()
		var logs strings.Builder
		b, err := bus.Connect("nats://127.0.0.1:0", slog.New(slog.NewTextHandler(&logs, nil)), nats.InProcessServer(s))
		must(t, err)
		defer b.Close()
		must(t, b.Setup(t.Context(), bus.Limits{}))
		stop := bustest.Run(t, b.WatchWrites)

		for err == nil {
			_, err = b.Append(t.Context(), &nats.Msg{Subject: bus.SubjectOutcomes, Data: make([]byte, 10_000)})
		}
		order := &nats.Msg{Subject: bus.LaneSubject(lanes.P1, "key"), Data: make([]byte, 10_000)}
		if _, err := b.Append(t.Context(), order); !errors.Is(err, bus.ErrNotStored) {
			t.Fatalf("a write beyond the limit: %v", err)
		}
		if time.Sleep(25 * time.Second); !b.Failing(bus.StreamLanes) || b.Failing(bus.StreamLanesP0) {
			t.Errorf("the faults are %v", b.WriteFaults())
		}

		must(t, b.Stream(bus.StreamOutcomes).Purge(t.Context()))
		time.Sleep(time.Second)
		info, err := b.Stream(bus.StreamLanes).Info(t.Context())
		must(t, err)
		if b.Failing(bus.StreamLanes) || info.State.Msgs > 0 {
			t.Errorf("with room, the faults are %v, and %d probes are left", b.WriteFaults(), info.State.Msgs)
		}
		stop()
		if lines := strings.Count(logs.String(), "stream=LANES "); lines != 4 {
			t.Errorf("want the fault logged every 10 s, and its end:\n%s", &logs)
		}
	})
}

func TestAStreamWithoutTheFillerSubjectIsNotFailingForEver(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		b := bustest.NewServer(t).Connect()
		bustest.Run(t, b.WatchWrites)
		update := func(change func(*jetstream.StreamConfig)) {
			c := b.Stream(bus.StreamVerdicts).CachedInfo().Config
			c.Subjects = []string{bus.VerdictSubject("*")} // as the first release leaves it
			change(&c)
			_, err := b.JS.UpdateStream(t.Context(), c)
			must(t, err)
		}
		update(func(c *jetstream.StreamConfig) { c.MaxMsgSize = 1 })
		if _, err := b.Append(t.Context(), note.NewMsg(bus.VerdictSubject("key"), []byte("refused"))); err == nil {
			t.Fatal("the write was stored")
		}
		update(func(*jetstream.StreamConfig) {})
		if time.Sleep(time.Second); b.Failing(bus.StreamVerdicts) {
			t.Errorf("the faults are %v", b.WriteFaults())
		}
	})
}
