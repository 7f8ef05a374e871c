package archive

import (
	"bytes"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

var seeds = flag.Uint64("seeds", 4, "how many random streams TestAgainstModel tries")

// model is the archive's rules, over plain lists.
type model struct {
	retention Retention
	all       []*modelled
	byKey     map[string]*modelled
	log       []logged
	erased    map[erasure]int
	applied   Applied
}

type erasure struct {
	Person history.Token
	At     time.Time
}

type modelled struct {
	history.Verification
	verdicts       []streams.Verdict
	stored, latest time.Time
	erased         bool
}

type logged struct {
	of *modelled
	history.Revision
	at time.Time
}

func (m *model) keep(tenant string) time.Duration {
	if d, ok := m.retention.ByTenant[tenant]; ok {
		return d
	}
	return m.retention.Default
}

func (m *model) expired(x *modelled, now time.Time) bool {
	return now.Sub(x.latest) >= m.keep(x.verdicts[0].Tenant)
}

func (m *model) kept(x *modelled, now time.Time) bool {
	return x != nil && !x.erased && !m.expired(x, now)
}

func isOf(v streams.Verdict, person history.Token) bool {
	return person == history.PhoneToken(v.Tenant, v.Phone) || v.Account != "" && person == history.AccountToken(v.Tenant, v.Account)
}

func (m *model) apply(e history.Event) {
	switch {
	case e.Revision != nil:
		m.revise(*e.Revision, e.Time)
	case e.Feedback != nil:
		if x := m.byKey[e.Feedback.Key]; m.kept(x, e.Time) {
			x.Feedback = append(x.Feedback, *e.Feedback)
		}
	default:
		m.erased[erasure{e.Erasure.Person, e.Erasure.At}] += 0
		for _, x := range m.all {
			received, at := x.Revisions[0].Received, e.Erasure.At
			theirs := slices.ContainsFunc(x.verdicts, func(v streams.Verdict) bool { return isOf(v, e.Erasure.Person) })
			if theirs && m.kept(x, e.Time) && (!x.stored.After(at) || !received.IsZero() && !received.After(at)) {
				x.erased = true
				m.erased[erasure{e.Erasure.Person, e.Erasure.At}]++
			}
		}
	}
}

func (m *model) revise(r history.Revision, now time.Time) {
	if r.JSON[len(r.JSON)-1] != '}' {
		m.applied.Unreadable++
		return
	}
	v, x := decode(r), m.byKey[r.Key]
	same := m.kept(x, now) && x.Revisions[0].BodyHash == r.BodyHash
	for e := range m.erased {
		inFlight := !r.Received.After(e.At)
		if r.Received.IsZero() {
			inFlight = v.Revision > 1 && !same || !v.DecidedAt.After(e.At)
		}
		if inFlight && isOf(v, e.Person) {
			return
		}
	}
	if m.kept(x, now) && !same {
		m.applied.Duplicates++
		if v.Revision != 1 || !r.Received.IsZero() && !r.Received.After(x.stored) {
			return
		}
	}
	if !same {
		x = &modelled{stored: now}
		m.all, m.byKey[r.Key] = append(m.all, x), x
	} else if latest := x.verdicts[len(x.verdicts)-1]; v.Revision <= latest.Revision ||
		latest.Final && string(fusion.Stricter(fusion.Decision(v.Decision), fusion.Decision(latest.Decision))) != v.Decision {
		if slices.ContainsFunc(x.Revisions, func(k history.Revision) bool { return bytes.Equal(k.JSON, r.JSON) }) {
			return
		}
		m.applied.Duplicates++
		news := !slices.ContainsFunc(x.verdicts, func(k streams.Verdict) bool { return k.Status == "vetoed" })
		for _, f := range v.Findings {
			news = news || !slices.ContainsFunc(x.verdicts, func(k streams.Verdict) bool { return slices.Contains(k.Findings, f) })
		}
		if v.Status != "vetoed" || !news {
			return
		}
		v.Revision, v.Cause, v.Findings = latest.Revision+1, "late_answer", distinct(append(v.Findings, latest.Findings...))
		v.Decision = string(fusion.Stricter(fusion.Decision(latest.Decision), fusion.Decision(v.Decision)))
		if latest.Decision == "hold" {
			v.HeldUntil = latest.HeldUntil
		}
		if v.Final = v.Decision != "hold"; v.Final {
			v.HeldUntil = time.Time{}
		}
		r.JSON = must(wire.Marshal(v))
		m.applied.Promoted = append(m.applied.Promoted, r)
	}
	x.Revisions, x.verdicts, x.latest = append(x.Revisions, r), append(x.verdicts, v), now
	m.log = append(m.log, logged{x, r, now})
}

func (m *model) search(q history.Search, now time.Time) (found []history.Revision) {
	for _, x := range slices.Backward(m.all) {
		first, last := x.verdicts[0], len(x.verdicts)-1
		if m.kept(x, now) && slices.Contains(q.Tenants, first.Tenant) &&
			(q.Features == nil || slices.Contains(q.Features, first.Feature)) &&
			(q.Phone == "" || q.Phone == first.Phone) &&
			(q.Account == "" || slices.ContainsFunc(x.verdicts, func(v streams.Verdict) bool { return v.Account == q.Account })) &&
			(q.Decision == "" || q.Decision == x.verdicts[last].Decision) &&
			!first.DecidedAt.Before(q.From) && (q.To.IsZero() || first.DecidedAt.Before(q.To)) {
			found = append(found, x.Revisions[last])
		}
	}
	return found
}

// feed returns what a reader gets after a time, and whether it would miss what has expired.
func (m *model) feed(q history.Feed, after, now time.Time) (found []history.Revision, misses bool) {
	for _, l := range m.log {
		if v := l.of.verdicts[0]; v.Tenant == q.Tenant && l.at.After(after) && !l.of.erased {
			misses = misses || m.expired(l.of, now)
			if q.Features == nil || slices.Contains(q.Features, v.Feature) {
				found = append(found, l.Revision)
			}
		}
	}
	return found, misses
}

// dice make events and questions from few enough names that they often collide.
type dice struct {
	*rand.Rand
	*world
	past []history.Event
}

var (
	someTenants  = []string{"acme", "acme2", "b"}
	somePhones   = []string{"+447700900001", "+447700900002", "+447700900003", "+447700900004", "+447700900005"}
	someAccounts = []string{"", "ann", "bob"}
	decisions    = []string{"allow", "step_up", "hold", "deny"}
)

const someIDs = 40

func pick[T any](d *dice, from ...T) T { return from[d.IntN(len(from))] }

func (d *dice) ago() time.Time {
	return d.now().Add(-pick(d, 0, 0, time.Second, 10*time.Second, time.Minute, 5*time.Minute))
}

func (d *dice) next() history.Event {
	d.pass(pick(d, 0, 0, time.Second, 5*time.Second))
	tenant, n := pick(d, someTenants...), d.IntN(someIDs)
	id := fmt.Sprint("id", n)
	switch roll := d.IntN(100); {
	case roll < 2:
		person := pick(d, history.PhoneToken(tenant, pick(d, somePhones...)), history.AccountToken(tenant, pick(d, someAccounts...)))
		return d.event(history.Event{Erasure: &history.Erasure{Person: person, At: d.ago()}})
	case roll < 10:
		return d.event(history.Event{Feedback: &history.Feedback{Key: keyOf(tenant, id), Outcome: pick(d, "fraud", "genuine"), At: d.now()}})
	case roll < 20 && d.past != nil:
		if again := pick(d, d.past[max(len(d.past)-30, 0):]...); again.Feedback == nil {
			return d.event(again)
		}
	}
	v := d.verdict(tenant, id, somePhones[(n+pick(d, 0, 0, 0, 0, 1))%len(somePhones)])
	v.Account, v.Feature = pick(d, someAccounts[n%3], someAccounts[n%3], ""), []string{"login", "payout"}[n%2]
	v.Revision, v.Decision = pick(d, 1, 1, 1, 2, 2, 3, 5), pick(d, decisions...)
	v.DecidedAt = d.ago().Add(pick(d, 0, 0, 0, 20*time.Second))
	if d.IntN(3) == 0 {
		v.Status, v.Findings = "vetoed", pick(d, []string{"sim_swap"}, []string{"ported"}, []string{"ported", "voip"})
	}
	if v.Decision == "hold" {
		v.Final, v.HeldUntil = false, d.now().Add(time.Hour)
	}
	e := d.revision(v, pick(d, d.ago(), d.ago(), time.Time{}))
	if d.IntN(50) == 0 {
		e.Revision.JSON = e.Revision.JSON[:len(e.Revision.JSON)-1]
	}
	return e
}

func (d *dice) search() history.Search {
	return history.Search{
		Tenants: pick(d, someTenants, someTenants[:1], someTenants[1:]), Features: pick(d, nil, nil, []string{"payout"}),
		Phone: pick(d, "", pick(d, somePhones...)), Account: pick(d, "", pick(d, someAccounts...)), Decision: pick(d, "", "", pick(d, decisions...)),
		From: pick(d, time.Time{}, d.ago().Add(-time.Minute)), To: pick(d, time.Time{}, d.ago()), Limit: 1 + d.IntN(10),
	}
}

// Two archives take one stream in different batches. One is maintained, restarted and
// restored on the way. Each page comes from either, and all must agree with the model.
func TestAgainstModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { runModel(t, seed) })
	}
}

func runModel(t *testing.T, seed uint64) {
	d := &dice{Rand: rand.New(rand.NewPCG(seed, 1)), world: newWorld(t)}
	m := &model{byKey: map[string]*modelled{}, erased: map[erasure]int{},
		retention: Retention{Default: 6 * time.Minute, ByTenant: map[string]time.Duration{"b": 90 * time.Second}}}
	d.keep(m.retention)
	o := d.options(vfs.NewMem())
	o.scanLimit = pick(d, 1, 7)
	dir := "/tended"
	archives := []*Archive{d.open(), d.openWith(dir, o)}
	followers := map[string]*follower{}

	for round := range 12 {
		m.applied = Applied{}
		from := len(d.past)
		for range 60 {
			d.past = append(d.past, d.next())
			m.apply(d.past[len(d.past)-1])
		}
		for _, a := range archives {
			var sum Applied
			for batch := range slices.Chunk(d.past[from:], pick(d, 1, 7, 60)) {
				got := d.apply(a, batch...)
				sum = Applied{sum.Duplicates + got.Duplicates, sum.Unreadable + got.Unreadable, append(sum.Promoted, got.Promoted...)}
			}
			wantSame(t, "applied", []Applied{sum}, []Applied{m.applied})
		}
		d.pass(pick(d, 0, 0, time.Minute))
		check(t, archives[1].Maintain(t.Context()))
		switch d.IntN(6) {
		case 0:
			check(t, archives[1].Close())
			archives[1] = d.openWith(dir, o)
		case 1:
			var backup bytes.Buffer
			dir = fmt.Sprint("/restored", round)
			check(t, archives[1].Backup(&backup))
			check(t, restore(&backup, dir, o))
			archives[1] = d.openWith(dir, o)
		}
		compareLookups(d, m, archives)
		compareSearches(d, m, archives)
		for _, tenant := range someTenants {
			if followers[tenant] == nil {
				followers[tenant] = &follower{Feed: history.Feed{Tenant: tenant, Features: pick(d, nil, []string{"login"}), Limit: 1 + d.IntN(20)}}
			}
			if d.IntN(2) == 0 {
				followers[tenant].catchUp(d, m, archives)
			}
		}
	}

	d.pass(31 * 24 * time.Hour)
	check(t, archives[1].Maintain(t.Context()))
	d.maintainUntil(archives[1], "all is scrubbed", func() bool { return archives[1].Stats().Unscrubbed == 0 })
	check(t, archives[1].read(func(v *view) error {
		return v.scan(span{[]byte{0}, []byte{statePrefix}}, func(key, _ []byte) (bool, error) {
			return false, fmt.Errorf("the key %q outlived everything", key)
		})
	}))
}

func compareLookups(d *dice, m *model, archives []*Archive) {
	var kept int64
	for _, x := range m.all {
		if m.kept(x, d.now()) {
			kept++
		}
	}
	if got := archives[1].Stats().Verifications; got != kept {
		d.Fatalf("%d verifications are kept, want %d", got, kept)
	}
	for _, a := range archives {
		for key, x := range m.byKey {
			var want history.Verification
			if m.kept(x, d.now()) {
				want = x.Verification
			}
			wantSame(d, "get", []history.Verification{must(a.Get(key))}, []history.Verification{want})
			wantSame(d, "has", must(a.Has([]string{"unknown", key})), []bool{false, want.Revisions != nil})
		}
		for e, want := range m.erased {
			wantSame(d, "erased", []int{must(a.Erased(history.Erasure{Person: e.Person, At: e.At}))}, []int{want})
		}
	}
}

func compareSearches(d *dice, m *model, archives []*Archive) {
	for range 15 {
		q := d.search()
		var got []history.Revision
		for more := true; more; more = q.After != "" {
			a := pick(d, archives...)
			page := must(a.Search(q))
			if len(page.Revisions) > q.Limit || a == archives[0] && page.Next != "" && len(got)+len(page.Revisions) == len(m.search(q, d.now())) {
				d.Fatalf("%+v: a page of %d with next %q", q, len(page.Revisions), page.Next)
			}
			got, q.After = append(got, page.Revisions...), page.Next
		}
		wantSame(d, fmt.Sprintf("%+v", q), got, m.search(q, d.now()))
	}
}

type follower struct {
	history.Feed
	readUntil time.Time
}

func (f *follower) catchUp(d *dice, m *model, archives []*Archive) {
	if f.After == "" {
		f.readUntil = d.now().Add(-m.keep(f.Tenant))
	}
	want, misses := m.feed(f.Feed, f.readUntil, d.now())
	var got []history.Revision
	for {
		page, err := pick(d, archives...).Feed(f.Feed)
		if misses && codeOf(err) == streams.CodeCursorExpired {
			f.After = ""
			return
		}
		check(d, err)
		if page.Next == f.After {
			break
		}
		got, f.After = append(got, page.Revisions...), page.Next
	}
	if misses {
		d.Fatalf("the feed of %s skipped what had expired", f.Tenant)
	}
	wantSame(d, "feed of "+f.Tenant, got, want)
	f.readUntil = d.past[len(d.past)-1].Time
}
