package lease

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func TestKeepRenewsUntilStoppedOrLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		timing := Timing{RenewEvery: time.Second}
		var renewals, losses atomic.Int32
		keep := func() func() {
			return timing.Keep(func() bool { return renewals.Add(1) < 5 }, func() { losses.Add(1) })
		}
		want := func(r, l int32) {
			t.Helper()
			time.Sleep(time.Minute)
			if renewals.Load() != r || losses.Load() != l {
				t.Fatalf("%d renewals and %d losses, want %d and %d", renewals.Load(), losses.Load(), r, l)
			}
		}
		stop := keep()
		time.Sleep(2500 * time.Millisecond)
		stop()
		want(2, 0)
		defer keep()()
		want(5, 1)
	})
}

// The rival is played by plain writes in the stored form, as the first release makes them.
func TestALeaderExcludesARivalAndIsExcludedByIt(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		const key = "test.lease"
		b, timing := bustest.NewServer(t).Connect(), Timing{RenewEvery: 20 * time.Millisecond, Length: time.Second}
		rivalWrites := func() time.Time {
			t.Helper()
			at := time.Now()
			if _, err := b.State.PutString(t.Context(), key, "rival"); err != nil {
				t.Fatal(err)
			}
			return at
		}
		var leading atomic.Bool
		began := rivalWrites()
		stop := bustest.Run(t, func(ctx context.Context) error {
			Lead(ctx, b, key, "us", timing, func(ctx context.Context) {
				leading.Store(true)
				<-ctx.Done()
				leading.Store(false)
			})
			return nil
		})

		var renewed time.Time
		bustest.Eventually(t, "the rival to hold on for longer than a lease", func() bool {
			if renewed = rivalWrites(); leading.Load() {
				t.Fatal("took a lease that was being renewed")
			}
			return renewed.Sub(began) > timing.Length*3/2
		})
		bustest.Eventually(t, "the takeover", leading.Load)
		if waited := time.Since(renewed); waited < timing.Length {
			t.Errorf("took over after %s", waited)
		}
		taken, err := b.State.Get(t.Context(), key)
		if err != nil || string(taken.Value()) != "us" {
			t.Fatalf("the key holds %v (%v)", taken, err)
		}
		bustest.Eventually(t, "a renewal that a rival can see", func() bool {
			now, err := b.State.Get(t.Context(), key)
			return err == nil && now.Revision() > taken.Revision()
		})

		rivalWrites()
		bustest.Eventually(t, "the work to stop", func() bool { return !leading.Load() })
		bustest.Eventually(t, "another takeover", leading.Load)
		stop()
		if _, err := b.State.Get(t.Context(), key); !errors.Is(err, jetstream.ErrKeyNotFound) {
			t.Errorf("after a stop, the key gives %v", err)
		}
	})
}
