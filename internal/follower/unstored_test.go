package follower

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

func TestAReaderWaitsOnlyForWhatMatters(t *testing.T) {
	at := func(seq uint64) bus.Position { return bus.Position{Epoch: "now", Seq: seq} }
	for name, c := range map[string]struct {
		shown bus.Position
		// read are the messages that come while the reader waits for those up to 13.
		read    []uint64
		matters uint64
		waits   bool
	}{
		"nothing is left to store":      {shown: at(13), matters: 12},
		"none matters":                  {shown: at(10), read: []uint64{11, 12, 13}},
		"one that is stored matters":    {shown: at(11), read: []uint64{11, 12, 13}, matters: 11},
		"one after the end matters":     {shown: at(10), read: []uint64{11, 12, 13, 14}, matters: 14},
		"the first matters":             {shown: at(10), read: []uint64{11, 12, 13}, matters: 11, waits: true},
		"the last matters":              {shown: at(10), read: []uint64{11, 12, 13}, matters: 13, waits: true},
		"the last has not come":         {shown: at(10), read: []uint64{11, 12}, waits: true},
		"one is missing":                {shown: at(10), read: []uint64{11, 13}, waits: true},
		"the store has another stream":  {shown: bus.Position{Epoch: "before", Seq: 10}, read: []uint64{11, 12, 13}, waits: true},
		"it is further in another, too": {shown: bus.Position{Epoch: "before", Seq: 99}, waits: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := &Follower[int]{}
				f.progress.init()
				f.Show(Position{Position: c.shown})
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				done := make(chan bool, 1)
				go func() { done <- f.AwaitThose(ctx, at(13), func(m bus.Message) bool { return m.Seq == c.matters }) }()
				for _, seq := range c.read {
					synctest.Wait()
					f.unstored.add(bus.Message{Position: at(seq)})
				}
				synctest.Wait()
				if waits := len(done) == 0; waits != c.waits {
					t.Errorf("waits is %t", waits)
				}
				if !c.waits && len(f.progress.hurry) > 0 {
					t.Error("it cut the batch short")
				}
				f.Show(Position{Position: at(13)})
				if !<-done {
					t.Error("it gave up")
				}
			})
		})
	}
}
