package lanes

import (
	"math"
	"net/netip"
	"time"
)

const (
	// tableSize bounds each of the two tables of buckets.
	tableSize = 1 << 16
	// evictionSample is how many buckets a full table compares to make room.
	evictionSample = 8
	// A peer's report of a bucket's level is used only if its clock is within
	// maxSkew of ours. The tokens that it spent are counted in any case.
	maxSkew = time.Second
	// longestRefill keeps the arithmetic on absurd rates inside a Duration.
	longestRefill = 10 * 365 * 24 * time.Hour
)

// Bucket identifies a token bucket. Its size is part of its identity, so a
// changed limit starts full, and peers need no shared config to agree on it.
type Bucket struct {
	Tenant  string     `json:"tenant"`
	Key     string     `json:"key,omitempty"`
	Address netip.Addr `json:"address,omitzero"`
	Urgent  bool       `json:"urgent,omitempty"` // P0 has buckets of its own
	Rate    float64    `json:"rate"`             // tokens a second; above 0
	Burst   float64    `json:"burst"`            // at least 1 is assumed
}

// refill is the time in which the bucket gains that many tokens.
func (b Bucket) refill(tokens float64) time.Duration {
	// Each token takes the same whole nanoseconds, so that taking them one by one adds up.
	return time.Duration(min(tokens*math.Floor(float64(time.Second)/b.Rate), float64(longestRefill)))
}

// Spending is what one member of a fleet took from a bucket since its last Tell.
type Spending struct {
	Bucket Bucket    `json:"bucket"`
	Tokens int       `json:"tokens"`
	FullAt time.Time `json:"full_at"`
}

// Buckets is one member's copy of a fleet's token buckets. Every member holds
// the whole of each bucket and tells the others what it took. Tokens that two
// members both took become a debt, so the fleet keeps to the rate however its
// traffic is spread. The zero value is ready to use.
type Buckets struct {
	// Callers choose addresses, so a flood of them must not push out a tenant.
	named, addresses table
	unsent           map[Bucket]int
	rules            switches
}

// level is a bucket's state: the time at which it will be full again.
type level struct {
	bucket Bucket
	fullAt time.Time
}

// idle reports whether the bucket is as good as new.
//
// A bucket of one token is full as soon as it has that token, and would gain
// nothing until the next caller came. With callers at four times its rate, that
// would cost a fifth of the rate. So a bucket of under two tokens goes on
// gaining while it is full, for as long as that gives it no second token.
func (l *level) idle(now time.Time) bool {
	if l.bucket.Burst < 2 {
		return now.Sub(l.fullAt) >= l.bucket.refill(2-max(1, l.bucket.Burst))
	}
	return now.After(l.fullAt)
}

// Wait is the time until b has a token, which is 0 if it has one now.
func (s *Buckets) Wait(now time.Time, b Bucket) time.Duration {
	l := s.tableOf(b).find(b)
	if l == nil {
		return 0
	}
	return max(0, l.fullAt.Sub(now)-b.refill(max(1, b.Burst)-1))
}

// Take removes a token from b. Ask Wait first, of every bucket that applies,
// so that a refused request costs nothing.
func (s *Buckets) Take(now time.Time, b Bucket) {
	s.debit(now, b, 1)
	if s.unsent == nil {
		s.unsent = make(map[Bucket]int)
	}
	if !b.Address.IsValid() || len(s.unsent) < tableSize {
		s.unsent[b]++
	}
}

// Tell returns what was taken since the last call, for the peers to Hear.
func (s *Buckets) Tell() []Spending {
	var spent []Spending
	for b, tokens := range s.unsent {
		if l := s.tableOf(b).find(b); l != nil {
			spent = append(spent, Spending{Bucket: b, Tokens: tokens, FullAt: l.fullAt})
		}
	}
	clear(s.unsent)
	return spent
}

// Hear applies what a peer told at the time sent, by its own clock.
func (s *Buckets) Hear(now, sent time.Time, spent []Spending) {
	if !s.rules.on(ruleSharedLimits) {
		return
	}
	sameClock := now.Sub(sent).Abs() < maxSkew
	for _, one := range spent {
		if one.Bucket.Rate <= 0 || one.Tokens <= 0 {
			continue
		}
		l := s.debit(now, one.Bucket, one.Tokens)
		// Adopt the peer's level if it is lower. Otherwise a member that missed
		// some spending would have more tokens than the others for as long as
		// the flood lasts, and would take every new one.
		theirs := one.FullAt.Add(one.Bucket.refill(float64(s.unsent[one.Bucket])))
		if sameClock && theirs.After(l.fullAt) {
			l.fullAt = now.Add(theirs.Sub(now)) // keeps now's monotonic reading
		}
	}
}

func (s *Buckets) debit(now time.Time, b Bucket, tokens int) *level {
	l := s.tableOf(b).findOrAdd(now, b)
	if l.idle(now) || l.fullAt.Before(now) && !s.rules.on(ruleLateToken) {
		l.fullAt = now
	}
	l.fullAt = l.fullAt.Add(b.refill(float64(tokens)))
	return l
}

func (s *Buckets) tableOf(b Bucket) *table {
	if b.Address.IsValid() {
		return &s.addresses
	}
	return &s.named
}

// table holds at most tableSize levels. A bucket that it lacks is full.
type table struct {
	index  map[Bucket]*level
	levels []*level
	cursor int // where in levels the last sample ended
}

func (t *table) find(b Bucket) *level { return t.index[b] }

func (t *table) findOrAdd(now time.Time, b Bucket) *level {
	if l := t.index[b]; l != nil {
		return l
	}
	if t.index == nil {
		t.index = make(map[Bucket]*level)
	}
	l := t.fullest()
	if l != nil && (len(t.levels) == tableSize || l.idle(now)) {
		delete(t.index, l.bucket)
	} else {
		l = new(level)
		t.levels = append(t.levels, l)
	}
	*l = level{bucket: b, fullAt: now}
	t.index[b] = l
	return l
}

// fullest samples the next few buckets and returns the one that is full
// soonest, since forgetting that one gives away the fewest tokens.
func (t *table) fullest() *level {
	var best *level
	for range min(evictionSample, len(t.levels)) {
		t.cursor = (t.cursor + 1) % len(t.levels)
		if l := t.levels[t.cursor]; best == nil || l.fullAt.Before(best.fullAt) {
			best = l
		}
	}
	return best
}
