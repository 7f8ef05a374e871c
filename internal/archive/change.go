package archive

import (
	"encoding/json"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// change is one atomic batch on its way into the archive.
type change struct {
	*view
	batch *pebble.Batch
	// err is the first write that failed. The batch is then not committed.
	err error
	buf []byte
	// room is how many more verifications erasures may remove in this batch.
	room int

	state   state
	before  map[string]tenantState
	touched map[string]*tenantState
}

// write commits what fill does, without a sync. After an error nothing has changed.
func (a *Archive) write(fill func(*change) error) error {
	a.writing.Lock()
	defer a.writing.Unlock()
	return a.use(func() error {
		c := &change{
			batch: a.db.NewIndexedBatch(), room: a.options.scanLimit,
			state: a.state, before: a.tenants, touched: map[string]*tenantState{},
		}
		err := a.viewOf(c.batch, func(v *view) error {
			c.view = v
			return fill(c)
		})
		if err == nil {
			err = a.commit(c)
		}
		return errors.Join(err, c.batch.Close())
	})
}

func (a *Archive) commit(c *change) error {
	c.setJSON(stateKey, c.state)
	for name, t := range c.touched {
		c.setJSON(tenantKey(name), t)
	}
	if c.err != nil {
		return c.err
	}
	if err := c.batch.Commit(pebble.NoSync); err != nil {
		return err
	}
	a.commits.Add(1)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.state = c.state
	for name, t := range c.touched {
		a.tenants[name] = *t
	}
	a.placeCuts()
	return nil
}

func (c *change) wrote(err error) {
	c.stale = true
	if c.err == nil {
		c.err = err
	}
}

func (c *change) set(key, value []byte) { c.wrote(c.batch.Set(key, value, nil)) }

func (c *change) delete(key []byte) { c.wrote(c.batch.Delete(key, nil)) }

func (c *change) setJSON(key []byte, v any) {
	value, err := json.Marshal(v)
	c.wrote(err)
	c.set(key, value)
}

func (c *change) setEntry(key []byte, e indexEntry) {
	c.buf = e.append(c.buf[:0])
	c.set(key, c.buf)
}

func (c *change) setHead(x *verification) { c.setJSON(headKey(x.tenant, x.first), x.head) }

// tenant returns a tenant's state, to be changed.
func (c *change) tenant(name string) *tenantState {
	t := c.touched[name]
	if t == nil {
		t = new(c.before[name])
		c.touched[name] = t
	}
	return t
}

// remove deletes a verification, whose records these are, with all that leads to it.
func (c *change) remove(x *verification, records []record) error {
	for _, r := range records {
		s, err := summarize(r.JSON)
		if err != nil {
			return err
		}
		p := c.person(x.tenant, s.Phone, s.Account)
		if p.phone != (digest{}) {
			c.delete(p.phone.keyAt(phonePrefix, x.first))
		}
		if p.account != (digest{}) {
			c.delete(p.account.keyAt(accountPrefix, x.first))
			c.delete(pairKey(p.phone, p.account[:], x.first))
		}
		if x.Feedback != nil {
			c.delete(p.phone.keyAt(fraudPrefix, x.first))
		}
		c.delete(recordKey(x.tenant, r.place))
	}
	if !x.Displaced {
		c.delete(c.sum(records[0].Key).key(keyPrefix))
	}
	if x.Noted {
		c.delete(notesKey(x.tenant, x.first))
	}
	if x.Displaced || x.Noted || x.Later != nil || x.Feedback != nil || x.LateCost != nil {
		c.delete(headKey(x.tenant, x.first))
	}
	c.tenant(x.tenant).Verifications--
	c.state.Removed++
	return nil
}
