package peer

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/lanes"
)

// floodOn offers ten times the capacity of the seats, on a simulated clock, and
// returns the share of each class that was shed.
func floodOn(t *testing.T, name string, seats int, latency, length time.Duration) (shares [lanes.Classes]float64) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		admit, err := newLimiter(ctx, name, seats)
		if err != nil {
			t.Fatal(err)
		}
		var sent, shed [lanes.Classes]atomic.Int64
		var requests sync.WaitGroup
		random, busy := rand.New(rand.NewPCG(1, 2)), make(chan struct{}, seats)
		for end := time.Now().Add(length); time.Now().Before(end); {
			time.Sleep(time.Duration(random.ExpFloat64() * float64(latency) / float64(10*seats)))
			class, pick := lanes.P0, random.Float64()
			for _, upTo := range []float64{0.005, 0.125, 0.5} {
				if pick > upTo {
					class++
				}
			}
			sent[class].Add(1)
			takes := time.Duration((0.5 + random.Float64()) * float64(latency))
			requests.Go(func() {
				done, ok := admit(ctx, class)
				if !ok {
					shed[class].Add(1)
					return
				}
				busy <- struct{}{}
				time.Sleep(takes)
				<-busy
				done()
			})
		}
		requests.Wait()
		for class := range shares {
			shares[class] = float64(shed[class].Load()) / float64(sent[class].Load())
		}
	})
	return shares
}

func TestThePeersAreSetUpToSpareP0(t *testing.T) {
	for name, most := range map[string]float64{Failsafe: 0.01, Gradient2: 0.1} {
		if shed := floodOn(t, name, 16, 20*time.Millisecond, 4*time.Second); shed[lanes.P0] > most || shed[lanes.P3] < 0.9 {
			t.Errorf("%s shed %.3f", name, shed)
		}
	}
}
