package bus_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/lanes"
)

func TestAnyTellsEachCallerOfItsOwnPlaces(t *testing.T) {
	for _, direct := range []bool{true, false} {
		t.Run(fmt.Sprint("direct gets: ", direct), func(t *testing.T) {
			t.Parallel()
			server := bustest.NewServer(t)
			b, writer := server.Connect(), server.Connect()
			for _, name := range []string{bus.StreamVerdicts, bus.StreamLanes} { // as with replicas
				c := b.Stream(name).CachedInfo().Config
				c.AllowDirect = direct
				_, err := b.JS.UpdateStream(t.Context(), c)
				must(t, err)
				_, err = b.Stream(name).Info(t.Context())
				must(t, err)
			}
			var callers sync.WaitGroup
			for i := range map[bool]int{true: 600, false: 60}[direct] { // reads that are not shared cost far more
				callers.Go(func() {
					key := strconv.Itoa(i)
					subject, want := map[int]string{0: bus.VerdictSubject(key), 1: bus.LaneSubject(lanes.P2, key)}[i%40]
					if want {
						if _, err := writer.Append(t.Context(), note.NewMsg(subject, nil)); err != nil {
							t.Error(err)
						}
					}
					got, err := b.Any(t.Context(), bus.Place{Stream: bus.StreamVerdicts, Subject: bus.VerdictSubject(key)},
						bus.Place{Stream: bus.StreamLanes, Subject: bus.AnyLaneSubject(key)})
					if got != want || err != nil {
						t.Errorf("key %s: got %t, %v", key, got, err)
					}
				})
			}
			callers.Wait()
		})
	}
}

func TestAnyNeverTakesAFailureForEmptiness(t *testing.T) {
	t.Parallel()
	b := bustest.NewServer(t).Connect()
	must(t, b.JS.DeleteStream(t.Context(), bus.StreamVerdicts))
	var callers sync.WaitGroup
	for i := range 50 {
		callers.Go(func() {
			if _, err := b.Any(t.Context(), bus.Place{Stream: bus.StreamVerdicts, Subject: bus.VerdictSubject(strconv.Itoa(i))}); err == nil {
				t.Error("a stream that is gone was read")
			}
		})
	}
	callers.Wait()
}
