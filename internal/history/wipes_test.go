package history

import (
	"context"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func TestAHoleCostsOnlyTheErasuresUpToItsOwn(t *testing.T) {
	b, ctx := bustest.NewServer(t).Connect(), t.Context()
	store := func(msg *nats.Msg, err error) {
		if err == nil {
			_, err = b.Append(ctx, msg)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for range 10 {
		store((&LateCost{}).Msg())
	}
	for _, wipes := range [][]uint64{{2, 7}, nil, {2, 3}, {9}} { // these are 11 to 14
		store((&Erasure{Wipes: wipes}).Msg())
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()

	var r WipeReader
	for _, c := range []struct {
		name                     string
		mayRead                  bool
		first, end, wiped, until uint64
	}{
		{"one that two erasures made", true, 2, 4, 2, 13},
		{"one that is known already", false, 7, 8, 1, 13},
		{"one that is half a loss", true, 9, 11, 1, 14},
	} {
		reading := ended
		if c.mayRead {
			reading = ctx
		}
		if wiped, err := r.Count(reading, b, c.first, c.end, c.end-c.first); wiped != c.wiped || r.read != c.until || err != nil {
			t.Errorf("%s: %d were wiped (%v), by the erasures up to %d", c.name, wiped, err, r.read)
		}
	}
}
