package e2e_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
	"github.com/fuseline/fuseline/test/testbed"
)

func TestClientRidesOutARestartAndPaysOnce(t *testing.T) {
	t.Parallel()
	n := testbed.New(t).Serve()
	// Slow enough that the stop finds requests in flight.
	n.Sim.Set("*", "*", sim.Behaviour{Latency: 20 * time.Millisecond})

	var (
		callers  sync.WaitGroup
		answered [2]atomic.Int64
		done     atomic.Bool
	)
	for i, config := range []client.Config{
		{URLs: []string{"http://" + testbed.FreeAddress(), n.URL}}, // nothing listens on the first
		{NATS: n.Connect("acme", testbed.Key)},
	} {
		config.Key, config.RetryFor = testbed.Key, bustest.Patience
		c, err := client.New(config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Close)
		for range 3 {
			callers.Go(func() {
				for !done.Load() {
					if v, err := c.Verify(t.Context(), streams.Request{Phone: "+447400123456"}); err != nil || v.Decision != "allow" {
						t.Errorf("client %d: got %+v, %v", i, v, err)
						return
					}
					answered[i].Add(1)
				}
			})
		}
	}
	finish := func() { done.Store(true); callers.Wait() }
	defer finish()
	awaitMore := func() {
		overHTTP, overNATS := answered[0].Load(), answered[1].Load()
		n.Eventually("more verdicts", func() bool { return t.Failed() || answered[0].Load() > overHTTP+10 && answered[1].Load() > overNATS+10 })
	}
	awaitMore()
	n.Stop()
	n.Start()
	awaitMore()
	finish()

	if paid, asked := n.Sim.Calls(sim.Twilio, "*"), answered[0].Load()+answered[1].Load(); int64(paid) != asked {
		t.Errorf("%d verdicts cost %d calls", asked, paid)
	}
}
