package jobs

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/loss"
)

func TestAClusterKeepsItsReplicasAndTakesNoElectionForALoss(t *testing.T) {
	t.Parallel()
	c := bustest.NewCluster(t)
	b := c.Connect()
	persist := func(try func(context.Context) error) {
		t.Helper()
		bustest.Eventually(t, "the cluster", func() bool { return try(t.Context()) == nil })
	}
	store := NewStore(b)
	persist(func(ctx context.Context) error { return store.Prepare(ctx, "hold") })

	forgetful := c.Connect()
	persist(func(ctx context.Context) error { return forgetful.Setup(ctx, bus.Limits{}) })
	persist(func(ctx context.Context) error { return NewStore(forgetful).Prepare(ctx, "hold") })
	var streams map[string]*jetstream.StreamInfo
	persist(func(ctx context.Context) (err error) {
		streams, err = b.Streams(ctx)
		return err
	})
	for name, info := range streams {
		if info.Config.Replicas != 3 {
			t.Errorf("a process with no replicas in its config left %s with %d", name, info.Config.Replicas)
		}
	}

	var monitors []*loss.Monitor
	for _, b := range []*bus.Bus{b, forgetful} {
		m := loss.NewMonitor(loss.Deps{Bus: b, Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry()})
		monitors = append(monitors, m)
	}
	var made atomic.Int64
	lookAgain := func() (lost []string) {
		t.Helper()
		for _, m := range monitors {
			persist(func(ctx context.Context) error {
				return store.Create(ctx, Job{Kind: "hold", Key: fmt.Sprint(made.Add(1)), Due: time.Now().Add(time.Hour)})
			})
			persist(m.Prepare)
		}
		persist(func(ctx context.Context) error {
			conditions, err := monitors[0].Conditions(ctx)
			for _, c := range conditions {
				lost = append(lost, c.Key)
			}
			return err
		})
		return lost
	}
	lookAgain()
	c.Leader("JOBS_HOLD").Stop()
	if lost := lookAgain(); len(lost) > 0 {
		t.Errorf("a new leader gave the losses %v", lost)
	}

	// Both processes find this one, and give it the same record.
	persist(func(ctx context.Context) error {
		_, err := b.Append(ctx, &nats.Msg{Subject: bus.SubjectOutcomes})
		return err
	})
	lookAgain()
	persist(func(ctx context.Context) error { return b.Stream(bus.StreamOutcomes).Purge(ctx) })
	bustest.Eventually(t, "the purge to be found", func() bool { return slices.Equal(lookAgain(), []string{"storage_loss/OUTCOMES"}) })
	ids := map[string]bool{}
	persist(func(ctx context.Context) error {
		return b.Scan(ctx, bus.StreamRecords, 0, func(m bus.Message) error {
			var r bus.Record
			err := bus.RecordFormat.Decode(m.Header, m.Data, &r)
			ids[r.ID] = true
			return err
		})
	})
	if len(ids) != 1 {
		t.Errorf("one purge gave the records %v", ids)
	}
}
