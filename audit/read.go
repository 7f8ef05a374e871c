package audit

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/mod/sumdb/tlog"
)

// chunkSize is how much is read from the store before it is handed on. No
// iterator stays open meanwhile, so a stalled reader pins no files.
const chunkSize = 256 << 10

// stored is a record as the store keeps it.
type stored struct{ hashes, line []byte }

func splitStored(index int64, value []byte) (stored, error) {
	hashBytes := (1 + bits.TrailingZeros64(uint64(index+1))) * tlog.HashSize
	if len(value) <= hashBytes {
		return stored{}, fmt.Errorf("audit record %d is damaged", index)
	}
	return stored{hashes: value[:hashBytes], line: value[hashBytes:]}, nil
}

// hash returns that of the subtree of 2^level records that ends with this one.
func (s stored) hash(level int) tlog.Hash { return tlog.Hash(s.hashes[level*tlog.HashSize:]) }

func (l *Log) record(index int64) (stored, error) {
	value, err := l.get(recordKey(index))
	if err != nil {
		return stored{}, fmt.Errorf("read audit record %d: %w", index, err)
	}
	return splitStored(index, value)
}

func (l *Log) hash(s subtree) (tlog.Hash, error) {
	last, err := l.record(s.end() - 1)
	if err != nil {
		return tlog.Hash{}, err
	}
	return last.hash(s.level), nil
}

// run reads the cover of the records from start to end.
func (l *Log) run(start, end int64) (parts run, err error) {
	parts = cover(start, end)
	for i := range parts {
		if parts[i].hash, err = l.hash(parts[i]); err != nil {
			return nil, err
		}
	}
	return parts, nil
}

// readHashes is the log's [tlog.HashReader].
func (l *Log) readHashes(indexes []int64) (hashes []tlog.Hash, err error) {
	hashes = make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		level, n := tlog.SplitStoredHashIndex(index)
		if hashes[i], err = l.hash(subtree{start: n << level, level: level}); err != nil {
			return nil, err
		}
	}
	return hashes, nil
}

// search returns the first index from low to high whose record is not before t.
func (l *Log) search(t time.Time, low, high int64) (int64, error) {
	for low < high {
		middle := low + (high-low)/2
		record, err := l.record(middle)
		if err != nil {
			return 0, err
		}
		place, err := parseLink(record.line)
		if err != nil {
			return 0, fmt.Errorf("audit record %d is damaged", middle)
		}
		if place.time.Before(t) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, nil
}

// indexes turns a time range into a run of indexes below size.
func (l *Log) indexes(from, to time.Time, size int64) (first, end int64, err error) {
	if !from.IsZero() {
		first, err = l.search(from, 0, size)
	}
	if err != nil || to.IsZero() {
		return first, size, err
	}
	end, err = l.search(to, first, size)
	return first, end, err
}

// chunks yields the records from first to end as whole lines with their
// newlines, in a buffer that it reuses.
func (l *Log) chunks(first, end int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		var chunk []byte
		for next := first; next < end; {
			err := l.use(func() (err error) {
				chunk, next, err = readChunk(l.db, chunk[:0], next, end)
				return err
			})
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(chunk, nil) {
				return
			}
		}
	}
}

func readChunk(db *pebble.DB, chunk []byte, next, end int64) (_ []byte, _ int64, err error) {
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: recordKey(next), UpperBound: recordKey(end)})
	if err != nil {
		return nil, 0, err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for found := it.First(); next < end && len(chunk) < chunkSize; found = it.Next() {
		if !found || !bytes.Equal(it.Key(), recordKey(next)) {
			return nil, 0, fmt.Errorf("audit record %d cannot be read", next)
		}
		record, err := splitStored(next, it.Value())
		if err != nil {
			return nil, 0, err
		}
		chunk = append(append(chunk, record.line...), '\n')
		next++
	}
	return chunk, next, nil
}

// Records yields the released records whose time is from from up to, and not
// including, to. A zero time is no limit. Each is a JSON object, valid until
// the next is yielded.
func (l *Log) Records(from, to time.Time) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		first, end, err := l.indexes(from, to, l.Released())
		if err != nil {
			yield(nil, err)
			return
		}
		for chunk, err := range l.chunks(first, end) {
			if err != nil {
				yield(nil, err)
				return
			}
			for line := range bytes.Lines(chunk) {
				if !yield(line[:len(line)-1], nil) {
					return
				}
			}
		}
	}
}
