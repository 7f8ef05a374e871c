package history

import (
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
)

// streamWith has ten other messages, and from 11 on an erasure for each list of wipes.
func streamWith(t *testing.T, wipes ...[]uint64) *bus.Bus {
	b := bustest.NewServer(t).Connect()
	store := func(msg *nats.Msg, err error) {
		if err == nil {
			_, err = b.Append(t.Context(), msg)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for range 10 {
		store((&LateCost{}).Msg())
	}
	for _, w := range wipes {
		store((&Erasure{Wipes: w}).Msg())
	}
	return b
}

func TestAHoleCostsOnlyTheErasuresUpToItsOwn(t *testing.T) {
	b := streamWith(t, []uint64{2, 7}, nil, []uint64{2, 3}, []uint64{9})
	var r WipeReader
	for _, c := range []struct {
		name                     string
		first, end, wiped, until uint64
	}{
		{"one that two erasures made", 2, 4, 2, 13},
		{"one that is known already", 7, 8, 1, 13},
		{"one that is half a loss", 9, 11, 1, 14},
	} {
		if wiped, err := r.Count(t.Context(), b, c.first, c.end, c.end-c.first); wiped != c.wiped || r.read != c.until || err != nil {
			t.Errorf("%s: %d were wiped (%v), by the erasures up to %d", c.name, wiped, err, r.read)
		}
	}
}

func TestErasuresThatTheStreamHasLostExplainNoHole(t *testing.T) {
	before, after := streamWith(t, nil, []uint64{2, 9}), streamWith(t, []uint64{7}, nil)
	var r WipeReader
	for _, c := range []struct {
		stream      *bus.Bus
		hole, wiped uint64
	}{{before, 2, 1}, {after, 7, 1}, {after, 9, 0}} {
		if wiped, err := r.Count(t.Context(), c.stream, c.hole, c.hole+1, 1); wiped != c.wiped || err != nil {
			t.Errorf("of the hole at %d, %d were wiped: %v", c.hole, wiped, err)
		}
	}
}
