package bus_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestPutSaysWhetherItFailedForCertain(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	b, subject := server.Connect(), bus.VerdictSubject("key")
	first, err := b.Put(t.Context(), note.NewMsg(subject, []byte("1")), 0)
	must(t, err)
	if _, err := b.Put(t.Context(), note.NewMsg(subject, []byte("rival")), 0); !errors.Is(err, bus.ErrConflict) {
		t.Errorf("a second first write: %v", err)
	}
	if _, err := b.Put(t.Context(), note.NewMsg("fl.nowhere", nil), 0); !errors.Is(err, bus.ErrNotStored) {
		t.Errorf("a write to no stream: %v", err)
	}
	_, err = b.Conn.SubscribeSync("fl.silent")
	must(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := b.Put(brief, note.NewMsg("fl.silent", nil), 0); err == nil || errors.Is(err, bus.ErrNotStored) {
		t.Errorf("an unanswered write: %v", err)
	}

	server.Stop()
	bustest.Eventually(t, "the disconnection", func() bool { return b.Connected() != nil })
	if _, err := b.Put(t.Context(), note.NewMsg(subject, []byte("refused")), first); !errors.Is(err, bus.ErrNotStored) {
		t.Errorf("a write while NATS is away: %v", err)
	}
	server.Start()
	bustest.Eventually(t, "the reconnection", func() bool { return b.Connected() == nil })
	if last, err := b.Last(t.Context(), bus.StreamVerdicts, subject); err != nil || string(last.Data) != "1" {
		t.Errorf("a refused write was stored later: %v, %v", last, err)
	}
}

func TestSetupUpgradesStreamsAndLeavesNewerOnesAlone(t *testing.T) {
	t.Parallel()
	b := bustest.NewServer(t).Connect()
	_, err := b.Append(t.Context(), note.NewMsg(bus.VerdictSubject("key"), nil))
	must(t, err)
	info := func() *jetstream.StreamInfo {
		info, err := b.Stream(bus.StreamVerdicts).Info(t.Context())
		must(t, err)
		return info
	}
	epoch := bus.Epoch(info())
	lower := bus.Limits{MaxVerdicts: 7, VerdictAge: time.Hour}
	if must(t, b.Setup(t.Context(), lower)); info().Config.MaxMsgs > 0 {
		t.Fatal("a start has shrunk the stream")
	}
	refusal := errors.New("not recorded")
	if _, err := b.Shrink(t.Context(), bus.Limits{}, lower, func([]string) error { return refusal }); !errors.Is(err, refusal) || info().Config.MaxMsgs > 0 {
		t.Fatalf("a shrink that was not approved: %v, limit %d", err, info().Config.MaxMsgs)
	}
	_, err = b.Shrink(t.Context(), bus.Limits{}, lower, func([]string) error { return nil })
	must(t, err)
	if got := info(); got.Config.MaxMsgs != 7 || got.State.Msgs != 1 || bus.Epoch(got) != epoch || got.Config.Metadata["fuseline.format"] != "1" {
		t.Fatalf("after the upgrade: %+v", got)
	}

	newer := info().Config
	newer.Metadata["fuseline.format"] = "2"
	_, err = b.JS.UpdateStream(t.Context(), newer)
	must(t, err)
	if err := b.Setup(t.Context(), bus.Limits{MaxVerdicts: 9}); !errors.Is(err, bus.ErrNewerFormat) || info().Config.MaxMsgs != 7 {
		t.Errorf("a newer stream: %v, limit %d", err, info().Config.MaxMsgs)
	}
	if version := info().Config.Metadata["fuseline.format"]; version != "2" {
		t.Errorf("a newer stream's version fell to %s", version)
	}
}

func TestFollowRidesOutARestartAndNoticesANewStream(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	b, seen := server.Connect(), make(chan string, 10)
	bustest.Run(t, func(ctx context.Context) error {
		return b.Follow(ctx, bus.Following{
			Stream:   bus.StreamOutcomes,
			Handle:   func(m bus.Message) error { seen <- string(m.Data); return nil },
			Replaced: func(*jetstream.StreamInfo) error { seen <- "replaced"; return nil },
		})
	})
	write := func(text string, want ...string) {
		t.Helper()
		must(t, bus.Persist(t.Context(), func(ctx context.Context) error {
			_, err := b.Append(ctx, note.NewMsg(bus.SubjectOutcomes, []byte(text)))
			return err
		}))
		for _, want := range want {
			bustest.Eventually(t, want, func() bool { return len(seen) > 0 })
			if got := <-seen; got != want {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
	}
	write("one", "one")
	server.Stop()
	server.Start()
	write("two", "two")

	must(t, b.JS.DeleteStream(t.Context(), bus.StreamOutcomes))
	if !b.Missing(t.Context()) {
		t.Error("the deleted stream was not missed")
	}
	must(t, b.Setup(t.Context(), bus.Limits{}))
	write("three", "replaced", "three")
}

func TestHashNeverChanges(t *testing.T) {
	if got := bus.Hash("acme", "order-17"); got != "i6uO3ezSOjDUhDISMCiHow" || got == bus.Hash("acmeo", "rder-17") {
		t.Errorf("got %s: stored subjects can no longer be found", got)
	}
}
