package lanes

import (
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestRoundRobinSharesTurnsAmongTheReady(t *testing.T) {
	for _, tc := range []struct {
		name    string
		weights [Classes]int
		ready   []Class
		want    [Classes]int
	}{
		{"by weight", defaultWeights, []Class{P1, P2, P3}, [Classes]int{0, 160, 30, 10}},
		{"an idle share is lent", defaultWeights, []Class{P2, P3}, [Classes]int{0, 0, 150, 50}},
		{"one class alone", defaultWeights, []Class{P3}, [Classes]int{0, 0, 0, 200}},
		{"P0 first", defaultWeights, []Class{P0, P1}, [Classes]int{200, 0, 0, 0}},
		{"no weight still has a turn", [Classes]int{P1: 9}, []Class{P1, P3}, [Classes]int{0, 180, 0, 20}},
		{"nobody ready", defaultWeights, nil, [Classes]int{}},
	} {
		turns := NewRoundRobin(tc.weights)
		var got [Classes]int
		for range 200 {
			if class, ok := turns.Next(func(c Class) bool { return slices.Contains(tc.ready, c) }); ok {
				got[class]++
			}
		}
		if got != tc.want {
			t.Errorf("%s: got %v, want %v", tc.name, got, tc.want)
		}
	}
}

func TestWaitIsTheTrueRefillTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Bucket{Tenant: "acme", Rate: rapid.Float64Range(0.001, 1e5).Draw(t, "rate"), Burst: float64(rapid.IntRange(1, 50).Draw(t, "burst"))}
		var buckets Buckets
		for taken := range int(b.Burst) {
			if wait := buckets.Wait(epoch, b); wait != 0 {
				t.Fatalf("refused for %v after %d tokens", wait, taken)
			}
			buckets.Take(epoch, b)
		}
		wait := buckets.Wait(epoch, b)
		if math.Abs(wait.Seconds()*b.Rate-1) > 0.01 {
			t.Fatalf("an empty bucket says to wait %v", wait)
		}
		if buckets.Wait(epoch.Add(wait-1), b) == 0 || buckets.Wait(epoch.Add(wait), b) != 0 {
			t.Fatalf("the token does not come after exactly %v", wait)
		}
	})
}

func TestABucketNeverGivesMoreThanItsBurstAtOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := Bucket{Tenant: "acme", Rate: 1, Burst: rapid.SampledFrom([]float64{1, 1.5, 2, 2.5, 3}).Draw(t, "burst")}
		var buckets Buckets
		now, total := epoch, 0.0
		for _, gap := range rapid.SliceOf(rapid.IntRange(0, 5000)).Draw(t, "gaps") {
			now = now.Add(time.Duration(gap) * time.Millisecond)
			atOnce := 0.0
			for ; buckets.Wait(now, b) == 0; atOnce++ {
				buckets.Take(now, b)
			}
			if total += atOnce; atOnce > b.Burst || total > b.Burst+now.Sub(epoch).Seconds() {
				t.Fatalf("%v at once, and %v in %v", atOnce, total, now.Sub(epoch))
			}
		}
	})
}

func TestABurstOfOneAndAHalfGivesOneTokenAtOnce(t *testing.T) {
	b := Bucket{Tenant: "acme", Rate: 1, Burst: 1.5}
	var buckets Buckets
	buckets.Take(epoch, b)
	later := epoch.Add(1900 * time.Millisecond)
	buckets.Take(later, b)
	if wait := buckets.Wait(later, b); wait != 500*time.Millisecond {
		t.Errorf("the second token comes after %v, want 500ms", wait)
	}
}

func TestAFloodOfAddressesIsBoundedAndForgetsTheHarmless(t *testing.T) {
	var buckets Buckets
	tenant := Bucket{Tenant: "acme", Rate: 0.001, Burst: 1}
	abuser := Bucket{Tenant: "acme", Address: netip.MustParseAddr("192.0.2.1"), Rate: 2, Burst: 2}
	for _, b := range []Bucket{tenant, abuser, abuser} {
		buckets.Take(epoch, b)
	}
	for i := range 2 * tableSize {
		passer := abuser
		passer.Address = netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})
		buckets.Take(epoch, passer)
	}
	if held, unsent := len(buckets.addresses.index), len(buckets.unsent); held > tableSize || unsent > tableSize {
		t.Errorf("%d addresses are held and %d unsent, over %d", held, unsent, tableSize)
	}
	if buckets.Wait(epoch, tenant) == 0 || buckets.Wait(epoch, abuser) == 0 {
		t.Error("the flood refilled an empty bucket")
	}
}

func TestAPeersWrongClockCostsOnlyWhatItSpent(t *testing.T) {
	b := Bucket{Tenant: "acme", Rate: 1, Burst: 1}
	var ours, theirs Buckets
	ahead := epoch.Add(time.Hour)
	theirs.Take(ahead, b)
	ours.Hear(epoch, ahead, theirs.Tell())
	if wait := ours.Wait(epoch, b); wait != time.Second {
		t.Errorf("wait = %v, want 1s", wait)
	}
}

func TestWithNoFuserAGateAcceptsABoundedAmount(t *testing.T) {
	gate := NewGate(epoch, tunedSLO, defaultWeights)
	gate.Seats(epoch, [Classes]int{256, 256, 256, 256}, true)
	admitted := 0
	for at := time.Duration(0); at < forgottenAfter; at += time.Millisecond {
		if _, why := gate.Admit(epoch.Add(at), Request{Class: P1, Tenant: "acme"}); why == NotRefused {
			admitted++
		}
	}
	if want := 256 + int(hardFloor); admitted != want {
		t.Errorf("admitted %d, want %d", admitted, want)
	}
}

// Whatever happens, a bulkhead keeps to its seats, settles each call at most
// once, leaves no waiting call without a timer, and ends up empty.
func TestBulkheadKeepsItsInvariants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seats := rapid.IntRange(1, 8).Draw(t, "seats")
		b, now := NewBulkhead(seats, tunedSLO), epoch
		var calls []*Call
		fates := map[*Call][]Fate{}
		t.Repeat(map[string]func(*rapid.T){
			"enter": func(t *rapid.T) {
				c := &Call{Key: rapid.SampledFrom([]string{"GB", "NG"}).Draw(t, "key"), Urgent: rapid.Bool().Draw(t, "urgent"), Arrived: now}
				c.Work = rapid.SampledFrom([]Work{Live, Live, Recheck, FollowUp}).Draw(t, "work")
				c.Tell = func(f Fate) { fates[c] = append(fates[c], f) }
				calls = append(calls, c)
				b.Enter(now, c)
			},
			"leave": func(t *rapid.T) {
				if len(calls) == 0 {
					t.Skip()
				}
				c := rapid.SampledFrom(calls).Draw(t, "call")
				b.Leave(now, c, rapid.Bool().Draw(t, "answered"))
				delete(fates, c)
			},
			"wait": func(t *rapid.T) {
				now = now.Add(rapid.SampledFrom([]time.Duration{time.Millisecond, 100 * time.Millisecond, 2 * time.Second}).Draw(t, "time"))
				b.Step(now)
			},
			"": func(t *rapid.T) {
				seated := 0
				for _, told := range fates {
					if len(told) > 1 && !slices.Equal(told, []Fate{Seated, Evicted}) || told[0] == Evicted {
						t.Fatalf("a call was told %v", told)
					}
					if told[0] == Seated {
						seated++
					}
				}
				if seated > seats {
					t.Fatalf("%d calls hold %d seats", seated, seats)
				}
				if b.account("").head() != nil && !b.Due().After(now) {
					t.Fatalf("calls wait, and the next step is due at %v", b.Due())
				}
			},
		})
		for _, c := range calls {
			b.Leave(now, c, false)
		}
		overdue := b.overdue + b.evicting + b.probes
		if free, busy, _ := b.Load(now); free != seats || busy != 0 || overdue != 0 || b.live != 0 || !b.Due().IsZero() {
			t.Fatalf("after every call left: %d free, %d busy, %d overdue", free, busy, overdue)
		}
	})
}

func TestBulkheadQueueIsBoundedExceptForP0(t *testing.T) {
	b := NewBulkhead(1, tunedSLO)
	refused := 0
	enter := func(urgent bool) {
		b.Enter(epoch, &Call{Urgent: urgent, Tell: func(f Fate) {
			if f == Refused {
				refused++
			}
		}})
	}
	for range 1 + maxQueue + 3 {
		enter(false)
	}
	enter(true)
	if refused != 3 {
		t.Errorf("%d calls were refused, want 3", refused)
	}
}

// enterAll makes n calls, and returns where their latest fates are kept.
func enterAll(b *Bulkhead, now time.Time, n int, c Call) []Fate {
	fates := make([]Fate, n)
	for i := range fates {
		call := c
		call.Tell = func(f Fate) { fates[i] = f }
		b.Enter(now, &call)
	}
	return fates
}

func TestOnlyLiveCallsEvictAndBackgroundCallsGoFirst(t *testing.T) {
	b, later := NewBulkhead(16, tunedSLO), epoch.Add(2*overdueIfUnknown)
	background := enterAll(b, epoch, 3, Call{Key: "NG", Work: FollowUp})
	live := enterAll(b, epoch, 13, Call{Key: "NG"})
	wantEvicted := func(after string, ofBackground, ofLive int) {
		t.Helper()
		count := func(fates []Fate) int {
			return len(slices.DeleteFunc(slices.Clone(fates), func(f Fate) bool { return f != Evicted }))
		}
		if count(background) != ofBackground || count(live) != ofLive {
			t.Errorf("after %s: background calls %v, live ones %v", after, background, live)
		}
	}
	enterAll(b, later, 50, Call{Key: "GB", Work: Recheck})
	wantEvicted("rechecks", 0, 0)
	enterAll(b, later, 1, Call{Key: "GB"})
	wantEvicted("a live call", 1, 0)
	enterAll(b, later, 3, Call{Key: "GB"})
	wantEvicted("three more", 3, 1)
}

// Each throttled call leaves a follow-up, which is throttled in its turn.
func TestOneCountrysThrottlingPausesTheAccountOnlyOnce(t *testing.T) {
	b, now, pauses := NewBulkhead(256, tunedSLO), epoch, 0
	call := func(country string, work Work) {
		c := &Call{Key: country, Work: work, Tell: func(Fate) {}}
		b.Enter(now, c)
		now = now.Add(10 * time.Millisecond)
		throttled := c.state == running && country == "NG"
		if throttled && b.Throttled(now, c, 0) {
			pauses++
		}
		b.Leave(now, c, !throttled)
	}
	for now.Sub(epoch) < 3*throttlingGap {
		for _, work := range []Work{Live, FollowUp} {
			for range 4 {
				call("GB", Live)
			}
			call("NG", work)
		}
	}
	if quota := b.Quota(now, ""); quota != (Quota{}) || pauses != 1 {
		t.Errorf("%d pauses and the quota %+v, want one and none", pauses, quota)
	}
}
