package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/money"
)

// view reads the archive as it was at one moment. That of a change sees its writes too.
type view struct {
	*hasher
	retention Retention
	points    *pebble.Iterator
	filter    *keyFilter
	// stale is set when a change has written what points does not see yet.
	stale bool
}

// Unlike Get, an iterator can use the filters of the last level. Most verifications have no head.
var pointOptions = pebble.IterOptions{UseL6Filters: true}

func (a *Archive) read(f func(*view) error) error {
	return a.use(func() error { return a.viewOf(a.db, f) })
}

func (a *Archive) viewOf(source pebble.Reader, f func(*view) error) error {
	points, err := source.NewIter(&pointOptions)
	if err != nil {
		return err
	}
	v := &view{hasher: a.hashers.Get().(*hasher), retention: a.options.Retention(), points: points, filter: a.filter.Load()}
	defer a.hashers.Put(v.hasher)
	err = f(v)
	if closeErr := points.Close(); err == nil {
		err = closeErr
	}
	return err
}

// get returns a value that is good until the next get.
func (v *view) get(key []byte) (value []byte, found bool, err error) {
	if v.stale {
		v.points.SetOptions(&pointOptions)
		v.stale = false
	}
	if !v.points.SeekPrefixGE(key) {
		return nil, false, v.points.Error()
	}
	value, err = v.points.ValueAndErr()
	return value, err == nil, err
}

// getJSON leaves into alone if the key is absent.
func (v *view) getJSON(key []byte, into any) error {
	value, found, err := v.get(key)
	if !found {
		return err
	}
	return json.Unmarshal(value, into)
}

func (v *view) iterate(s span) (*pebble.Iterator, error) {
	return v.points.Clone(pebble.CloneOptions{
		IterOptions: &pebble.IterOptions{LowerBound: s.start, UpperBound: s.end}, RefreshBatchView: true,
	})
}

// scan visits the keys of a span in order, for as long as visit asks for more.
func (v *view) scan(s span, visit func(key, value []byte) (more bool, err error)) error {
	it, err := v.iterate(s)
	if err != nil {
		return err
	}
	for more := it.First(); more; more = more && err == nil && it.Next() {
		var value []byte
		if value, err = it.ValueAndErr(); err == nil {
			more, err = visit(it.Key(), value)
		}
	}
	if closeErr := it.Close(); err == nil {
		err = closeErr
	}
	return err
}

// scanRecords is scan for a tenant's records after a place.
func (v *view) scanRecords(tenant string, after int64, visit func(record) (more bool, err error)) error {
	return v.scan(recordsAfter(tenant, after), func(key, value []byte) (bool, error) {
		r, err := decodeRecord(lastNumber(key), value)
		if err != nil {
			return false, err
		}
		return visit(r)
	})
}

// record reads one that must be there. Unlike get it loads none of the tables' filters.
func (v *view) record(tenant string, place int64) (r record, _ error) {
	found := false
	err := v.scan(span{recordKey(tenant, place), recordKey(tenant, place+1)}, func(_, value []byte) (_ bool, err error) {
		found = true
		r, err = decodeRecord(place, value)
		return false, err
	})
	if err == nil && !found {
		err = fmt.Errorf("%w: a revision is missing", errDamaged)
	}
	return r, err
}

// head is what has happened to a verification since its first revision.
type head struct {
	// Later are the places of the other revisions.
	Later    []int64            `json:"later,omitempty"`
	Feedback []history.Feedback `json:"feedback,omitempty"`
	LateCost money.Bill         `json:"cost,omitempty"`
	// Charged is the last event that had a late cost, or a revision that lost its number.
	Charged mark `json:"charged,omitzero"`
	// Noted is set if it has notes.
	Noted bool `json:"noted,omitempty"`
	// Displaced is set once another verification has taken over the key.
	Displaced bool `json:"displaced,omitempty"`
}

type verification struct {
	tenant string
	first  int64
	head
}

func (x *verification) latest() int64 {
	if len(x.Later) == 0 {
		return x.first
	}
	return x.Later[len(x.Later)-1]
}

func (v *view) verification(tenant string, first int64) (*verification, error) {
	x := &verification{tenant: tenant, first: first}
	return x, v.getJSON(headKey(tenant, first), &x.head)
}

// holder returns the verification that has a key, even if it has expired, or nil.
func (v *view) holder(key digest) (*verification, error) {
	if v.filter.rulesOut(key) {
		return nil, nil
	}
	// This does without the filters of the last level, which are many times the size of the block that has the key.
	it, err := v.iterate(prefixSpan(keyPrefix))
	if err != nil {
		return nil, err
	}
	if !it.SeekPrefixGE(key.key(keyPrefix)) {
		return nil, it.Close()
	}
	entry, err := decodeIndexEntry(it.Value())
	if err := errors.Join(err, it.Close()); err != nil {
		return nil, err
	}
	return v.verification(entry.tenant, entry.first)
}

// records returns all of a verification's revisions, oldest first.
func (v *view) records(x *verification) ([]record, error) {
	records := make([]record, 0, 1+len(x.Later))
	for _, place := range append([]int64{x.first}, x.Later...) {
		r, err := v.record(x.tenant, place)
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

// person is the digests of a verdict's tokens. One that it lacks is zero.
type person struct{ phone, account digest }

func (v *view) person(tenant, phone, account string) (p person) {
	if phone != "" {
		p.phone = v.sum(string(history.PhoneToken(tenant, phone)))
	}
	if account != "" {
		p.account = v.sum(string(history.AccountToken(tenant, account)))
	}
	return p
}

func (v *view) expired(x *verification, now time.Time) bool {
	return x.latest() <= v.retention.cutoff(x.tenant, now)
}
