package bulkhead

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/config/configtest"
	"github.com/fuseline/fuseline/lanes"
)

func configWith(t *testing.T, seats int) *config.Config {
	t.Helper()
	cfg, err := config.Parse(fmt.Appendf(nil, `
providers:
  main: {type: hlr_lookups, base_url: "http://127.0.0.1:1", credentials: {key: k, secret: s}, weight: 1, max_concurrent: %d, fallback: spare}
  spare: {type: hlr_lookups, base_url: "http://127.0.0.1:1", credentials: {key: k, secret: s}, max_concurrent: 2}
tenants:
  acme: {keys: [{secret: a-key-for-these-tests}]}
`, seats), "", configtest.Types())
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func newSet(t *testing.T, seats int) *Set {
	return NewSet(config.NewLive(configWith(t, seats)), prometheus.NewRegistry())
}

func acquire(t *testing.T, s *Set, c Lookup) *Seat {
	t.Helper()
	if c.Provider == "" {
		c.Provider = "main"
	}
	c.Arrived = time.Now()
	seat, err := s.Acquire(t.Context(), c)
	if err != nil {
		t.Error(err)
	}
	return seat
}

func TestP0TakesTheNextSeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSet(t, 1)
		held := acquire(t, s, Lookup{})
		urgent := make(chan bool, 2)
		for _, call := range []Lookup{{}, {Urgent: true}} {
			go func() {
				seat := acquire(t, s, call)
				urgent <- call.Urgent
				seat.Release(true)
			}()
			synctest.Wait()
		}
		held.Release(true)
		if !<-urgent || <-urgent {
			t.Error("the older call went before P0")
		}
	})
}

func TestACallerThatGivesUpLeavesNoSeatTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSet(t, 1)
		held := acquire(t, s, Lookup{})
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		if _, err := s.Acquire(ctx, Lookup{Provider: "main"}); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("err = %v, want the deadline's", err)
		}
		held.Release(true)
		held.Release(true)
		if _, free := s.Tell(); free != 1 {
			t.Errorf("%d seats are free, want 1", free)
		}
	})
}

func TestAHungCountryYieldsItsSeatsAndStopsWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSet(t, 4)
		var hung [4]*Seat
		for i := range hung {
			hung[i] = acquire(t, s, Lookup{Country: "NG", Evict: func() { go hung[i].Release(false) }})
		}
		acquire(t, s, Lookup{Country: "GB"}) // only the timer can end this wait
		for i, seat := range hung {
			if youngest := i == len(hung)-1; seat.Evicted() != youngest {
				t.Errorf("call %d: evicted = %t", i, seat.Evicted())
			}
		}
		acquire(t, s, Lookup{Country: "NG"}) // the one call that finds out whether it has recovered
		if _, err := s.Acquire(t.Context(), Lookup{Provider: "main", Country: "NG"}); !errors.Is(err, errFull) {
			t.Errorf("err = %v, want errFull", err)
		}
	})
}

func TestAReloadSeatsThoseWhoWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSet(t, 1)
		go func() { _ = s.Run(t.Context()) }()
		acquire(t, s, Lookup{})
		time.AfterFunc(time.Millisecond, func() { s.config.Swap(configWith(t, 10)) })
		acquire(t, s, Lookup{})
		if _, free := s.Tell(); free != 8 {
			t.Errorf("%d seats are free, want 8", free)
		}
	})
}

func TestAFallbackCountsAsFullestOnlyWhileInUse(t *testing.T) {
	s := newSet(t, 100)
	if _, free := s.Tell(); free != 100 {
		t.Errorf("idle: %d seats are free, want 100", free)
	}
	acquire(t, s, Lookup{Provider: "spare", Work: lanes.Recheck})
	acquire(t, s, Lookup{Work: lanes.FollowUp})
	if _, free := s.Tell(); free != 100 {
		t.Errorf("with background calls: %d seats are free, want 100", free)
	}
	acquire(t, s, Lookup{Provider: "spare"})
	if _, free := s.Tell(); free != 1 {
		t.Errorf("in use: %d seats are free, want 1", free)
	}
}

func TestRechecksGetTheShareThatTheConfigGivesP3(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cfg := configWith(t, 1)
		cfg.Admission.Weights = [lanes.Classes]int{lanes.P1: 2, lanes.P2: 1, lanes.P3: 1}
		s := NewSet(config.NewLive(cfg), prometheus.NewRegistry())
		held := acquire(t, s, Lookup{})
		letters := map[lanes.Work]string{lanes.Live: "L", lanes.Recheck: "R", lanes.FollowUp: "F"}
		calls := map[lanes.Work]int{lanes.Live: 7, lanes.Recheck: 3, lanes.FollowUp: 1}
		var order string // the one seat guards it
		for work, n := range calls {
			for range n {
				go func() {
					seat := acquire(t, s, Lookup{Work: work})
					order += letters[work]
					seat.Release(false)
				}()
			}
		}
		synctest.Wait()
		held.Release(false)
		synctest.Wait()
		if want := "LLRLLLRLLRF"; order != want {
			t.Errorf("the calls started as %s, want %s", order, want)
		}
	})
}
