package archive

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/history"
)

// walkBatch is how many records one step of a walk reads. Between steps it holds
// nothing open, so a long walk delays no compaction and sees each erasure.
const walkBatch = 256

// Tenants names those that have verifications.
func (a *Archive) Tenants() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(a.tenants)), func(name string) bool { return a.tenants[name].Verifications == 0 })
}

// Walk gives a tenant's verifications to visit, oldest first and a few at a time. They
// are those that were first decided between two times, and some that were just outside.
func (a *Archive) Walk(tenant string, from, to time.Time, visit func([]history.Past) error) error {
	a.mu.Lock()
	t, last := a.tenants[tenant], a.state.Place
	a.mu.Unlock()
	for left := (interval{t.around(from).From, min(t.around(to).To, last) + 1}); left.From < left.To; {
		var batch []history.Past
		err := a.read(func(v *view) (err error) {
			batch, left.From, err = v.walk(tenant, left, a.options.now())
			return err
		})
		if err == nil {
			err = visit(batch)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// walk reads the first verifications of an interval, and says where the rest begin.
func (v *view) walk(tenant string, within interval, now time.Time) (batch []history.Past, next int64, _ error) {
	batch, next = make([]history.Past, 0, walkBatch), within.To
	read := 0
	err := v.scan(span{recordKey(tenant, within.From), recordKey(tenant, within.To)}, func(key, value []byte) (bool, error) {
		if read++; read > walkBatch {
			next = lastNumber(key)
			return false, nil
		}
		r, err := decodeRecord(lastNumber(key), value)
		if r.first == r.place {
			batch = append(batch, history.Past{Place: r.place, Verification: history.Verification{Revisions: []history.Revision{r.Revision}}})
		}
		return true, err
	})
	if err != nil {
		return nil, 0, err
	}
	heads := map[int64]head{}
	err = v.scan(span{headKey(tenant, within.From), headKey(tenant, next)}, func(key, value []byte) (bool, error) {
		var h head
		err := json.Unmarshal(value, &h)
		heads[lastNumber(key)] = h
		return true, err
	})
	if err != nil {
		return nil, 0, err
	}
	kept := batch[:0]
	for _, past := range batch {
		x := verification{tenant, past.Place, heads[past.Place]}
		if v.expired(&x, now) {
			continue
		}
		for _, place := range x.Later {
			r, err := v.record(tenant, place)
			if err != nil {
				return nil, 0, err
			}
			past.Revisions = append(past.Revisions, r.Revision)
		}
		past.Feedback, past.LateCost = x.Feedback, x.LateCost
		kept = append(kept, past)
	}
	return kept, next, nil
}

// goneUntil is the last place up to which a tenant's verifications may have expired or been lost.
func (v *view) goneUntil(tenant string, cutoff int64) (gone int64, _ error) {
	var s state
	var t tenantState
	if err := v.getJSON(stateKey, &s); err != nil {
		return 0, err
	}
	if err := v.getJSON(tenantKey(tenant), &t); err != nil {
		return 0, err
	}
	gone = max(s.LostUntil, t.Dropped)
	err := v.scan(span{recordKey(tenant, min(gone, cutoff)+1), recordKey(tenant, cutoff+1)}, func(_, _ []byte) (bool, error) {
		gone = max(gone, cutoff) // some have expired, and are yet to be removed
		return false, nil
	})
	return gone, err
}
