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

// limits gives both limiters a start a quarter above the seats, which is about
// right, and room to grow. Their defaults, 20 and 200, suit 16 seats, but could
// never fill the 256 of slow carriers.
func limits(seats int) (initial, highest int) { return max(20, seats*5/4), max(200, 4*seats) }

// admitFunc lets a request in, and then returns what to call when it is done.
type admitFunc func(ctx context.Context, class lanes.Class) (done func(), ok bool)

func newLimiter(ctx context.Context, name string, seats int) (admitFunc, error) {
	switch name {
	case NoLimiter:
		return func(context.Context, lanes.Class) (func(), bool) { return func() {}, true }, nil
	case Failsafe:
		return newFailsafe(ctx, seats), nil
	case Gradient2:
		return newGradient2(seats)
	}
	return nil, fmt.Errorf("no peer is named %q", name)
}

// newFailsafe follows the library's guide: a prioritized limiter with its default
// windows, quantile and limit factor, and a prioritizer that is calibrated
// regularly. Two settings differ from the guide's examples.
//
// It calibrates every millisecond, not every second. Only a calibration moves the
// priority below which requests are refused, and a full queue refuses every
// priority alike. At 10× the queue goes from its first refusal to full in 3 ms, so
// with a calibration every second, or every 100 ms, about 80% of P0 is shed.
//
// Its queue is once to twice the limit, the shortest that still refuses gradually.
// The guide's twice to three times sheds no less, and only adds to the P99.
func newFailsafe(ctx context.Context, seats int) admitFunc {
	initial, highest := limits(seats)
	prioritizer := adaptivelimiter.NewPrioritizer()
	prioritizer.ScheduleCalibrations(ctx, time.Millisecond)
	permits := adaptivelimiter.NewBuilder[struct{}]().
		WithLimits(1, uint(highest), uint(initial)).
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
//
// It judges a window every 100 ms in place of every second, which would leave
// it few steps in a short run. The rest are the library's defaults.
func newGradient2(seats int) (admitFunc, error) {
	const window, lowest, smoothing, longWindow = 100 * time.Millisecond, 20, 0.2, 600
	initial, highest := limits(seats)
	metrics, quiet := core.EmptyMetricRegistryInstance, limit.NoopLimitLogger{}
	gradient, err := limit.NewGradient2Limit(Gradient2, initial, highest, lowest, nil, smoothing, longWindow, quiet, metrics)
	if err != nil {
		return nil, err
	}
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
