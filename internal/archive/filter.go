package archive

import (
	"cmp"
	"context"
	"encoding/binary"
	"sync/atomic"
)

// keyFilter is a Bloom filter of the index by key. Nearly every key that is looked up is new,
// and Pebble would open a table at each level to learn that, so that a larger archive would
// cost every request more. The filter is kept only in memory, and never forgets a key.
type keyFilter struct {
	words []atomic.Uint64
	// whole is set once it has the keys that were stored before it was made.
	whole atomic.Bool
	// room is how many more keys it takes before it is made again.
	room atomic.Int64
}

const (
	// A filter starts with two bytes for each key, and is made again when they have doubled.
	// It then lets 1 in 25 new keys through, or more once it has its largest size.
	minFilterKeys  = 1 << 20
	maxFilterBytes = 24 << 20
	// Past this many keys, the largest filter would let most new ones through.
	maxFilterKeys = 4 * maxFilterBytes
)

func newKeyFilter(keys int64) *keyFilter {
	keys = max(keys, minFilterKeys)
	f := &keyFilter{words: make([]atomic.Uint64, min(2*keys, maxFilterBytes)/8)}
	f.room.Store(keys)
	return f
}

// bits chooses a word, and five bits in it. A digest is random already.
func (f *keyFilter) bits(key digest) (word *atomic.Uint64, mask uint64) {
	for _, b := range key[4:9] {
		mask |= 1 << (b % 64)
	}
	return &f.words[uint64(binary.BigEndian.Uint32(key[:]))*uint64(len(f.words))>>32], mask
}

func (f *keyFilter) set(key digest) {
	word, mask := f.bits(key)
	word.Or(mask)
}

// add takes a key that is about to be stored. A nil filter does nothing.
func (f *keyFilter) add(key digest) {
	if f != nil {
		f.set(key)
		f.room.Add(-1)
	}
}

// rulesOut reports whether the index is sure to lack a key. A nil filter rules out none.
func (f *keyFilter) rulesOut(key digest) bool {
	if f == nil || !f.whole.Load() {
		return false
	}
	word, mask := f.bits(key)
	return word.Load()&mask != mask
}

// renewFilter makes the filter if there is none, or it is full. Look-ups read the index meanwhile.
func (a *Archive) renewFilter(ctx context.Context) error {
	if f := a.filter.Load(); f != nil && f.whole.Load() && f.room.Load() > 0 {
		return nil
	}
	var f *keyFilter
	if keys := total(a.currentTenants()); keys <= maxFilterKeys {
		f = newKeyFilter(keys)
	}
	// Between two changes, so that each key is either in the index already or added to f.
	a.writing.Lock()
	a.filter.Store(f)
	a.writing.Unlock()
	if f == nil {
		return nil
	}
	// In parts, since a view keeps the files that it reads from being deleted.
	for part := range 256 {
		keys := span{[]byte{keyPrefix, byte(part)}, []byte{keyPrefix, byte(part + 1)}}
		if part == 255 {
			keys.end = prefixSpan(keyPrefix).end
		}
		err := a.read(func(v *view) error {
			return v.scan(keys, func(key, _ []byte) (bool, error) {
				if len(key) == 1+len(digest{}) {
					f.set(digest(key[1:]))
				}
				return true, nil
			})
		})
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	f.whole.Store(true)
	return nil
}
