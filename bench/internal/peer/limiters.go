package peer

import (
	"context"
	"fmt"
	"time"

	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/priority"
	"github.com/platinummonkey/go-concurrency-limits/core"
	"github.com/platinummonkey/go-concurrency-limits/limit"
	"github.com/platinummonkey/go-concurrency-limits/limiter"
	"github.com/platinummonkey/go-concurrency-limits/strategy"

	"github.com/fuseline/fuseline/lanes"
)

// The peers.
const (
	NoLimiter = "no-limiter"
	Failsafe  = "failsafe-go"
	Gradient2 = "gradient2"
)

// Names lists them.
var Names = []string{NoLimiter, Failsafe, Gradient2}

// Both limiters judge a window every 100 ms, as Fuseline does, in place of
// their default of a second, which would leave them few steps in a short run.
// Otherwise they keep their own defaults. They start at 20, which is about the
// right limit for 16 seats.
const window = 100 * time.Millisecond

// admitFunc lets a request in, and then returns what to call when it is done.
type admitFunc func(ctx context.Context, class lanes.Class) (done func(), ok bool)

func newLimiter(ctx context.Context, name string) (admitFunc, error) {
	switch name {
	case NoLimiter:
		return func(context.Context, lanes.Class) (func(), bool) { return func() {}, true }, nil
	case Failsafe:
		return newFailsafe(ctx), nil
	case Gradient2:
		return newGradient2()
	}
	return nil, fmt.Errorf("no peer is named %q", name)
}

// newFailsafe has the shortest queue that still rejects by priority: once to
// twice the limit. The default, twice to three times, cannot fit in the SLO.
func newFailsafe(ctx context.Context) admitFunc {
	prioritizer := adaptivelimiter.NewPrioritizer()
	prioritizer.ScheduleCalibrations(ctx, window)
	permits := adaptivelimiter.NewBuilder[struct{}]().
		WithRecentWindow(window, time.Second, 50).
		WithQueueing(1, 2).
		BuildPrioritized(prioritizer)
	priorities := [lanes.Classes]priority.Priority{priority.VeryHigh, priority.High, priority.Medium, priority.Low}
	return func(ctx context.Context, class lanes.Class) (func(), bool) {
		permit, err := permits.AcquirePermitWithPriority(ctx, priorities[class])
		if err != nil {
			return nil, false
		}
		return permit.Record, true
	}
}

type classKey struct{}

// newGradient2 guarantees each class a part of the limit, with P0's well
// above what it sends and the rest near Fuseline's weights.
func newGradient2() (admitFunc, error) {
	metrics, quiet := core.EmptyMetricRegistryInstance, limit.NoopLimitLogger{}
	gradient := limit.NewDefaultGradient2Limit(Gradient2, quiet, metrics)
	partitions := map[string]*strategy.LookupPartition{}
	for class, share := range [lanes.Classes]float64{0.15, 0.67, 0.13, 0.04} {
		name := lanes.Class(class).String()
		partitions[name] = strategy.NewLookupPartitionWithMetricRegistry(name, share, int32(share*float64(gradient.EstimatedLimit())), metrics)
	}
	classOf := func(ctx context.Context) string { return ctx.Value(classKey{}).(lanes.Class).String() }
	shares, err := strategy.NewLookupPartitionStrategyWithMetricRegistry(partitions, classOf, int32(gradient.EstimatedLimit()), metrics)
	if err != nil {
		return nil, err
	}
	const shortestRTT, samples = 100 * time.Microsecond, 50
	tokens, err := limiter.NewDefaultLimiter(gradient, int64(window), int64(window), int64(shortestRTT), samples, shares, quiet, metrics)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, class lanes.Class) (func(), bool) {
		listener, ok := tokens.Acquire(context.WithValue(ctx, classKey{}, class))
		if !ok {
			return nil, false
		}
		return listener.OnSuccess, true
	}, nil
}
