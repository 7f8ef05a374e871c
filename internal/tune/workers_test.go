package tune

import (
	"testing"
	"testing/synctest"
)

// The bubble fails the test if a function waits for another, or a goroutine is left.
func TestWorkersRunEverythingAtOnceAndEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w Workers
		burst := func(size, wantIdle int) {
			t.Helper()
			meet := make(chan struct{})
			for range size {
				w.Go(func() { meet <- struct{}{} })
			}
			for range size {
				<-meet
			}
			if synctest.Wait(); len(w.idle) != wantIdle {
				t.Errorf("%d are idle after a burst of %d, want %d", len(w.idle), size, wantIdle)
			}
		}
		burst(10, 10)
		burst(7, 10)
		burst(maxIdle+10, maxIdle)
		w.Close()
		burst(3, 0)
	})
}
