package audit

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// The keys of the store. A record's value is the hashes of the subtrees that
// end with it, smallest first, and then its line.
const (
	idPrefix     = "i" // + the entry's id; no value
	recordPrefix = "r" // + the index, big-endian
	statePrefix  = "s"
	tenantPrefix = "t" // + a tenant's name; the index of its last linked record
	keysKey      = statePrefix + "/keys"
	appendedKey  = statePrefix + "/appended"
	releasedKey  = statePrefix + "/released"
)

func recordKey(index int64) []byte {
	return binary.BigEndian.AppendUint64([]byte(recordPrefix), uint64(index))
}

type keyPair struct {
	Private string `json:"private"`
	Public  string `json:"public"`
}

// mark is a size of the log, with the caller's position at that size.
type mark struct {
	Size     int64  `json:"size"`
	Position []byte `json:"position"`
}

// tip is all that is needed to add the next record.
type tip struct {
	mark
	tree run
	hash tlog.Hash // of the last record
	time time.Time
	// linked is set if the last record was written with [Entry.LinkTenants].
	linked bool
}

// Log is an audit log in a folder. It is safe for concurrent use, and a slow
// reader never delays a writer. A write that the disk refuses ends the
// process, so the owner should stop appending before the disk is full.
type Log struct {
	keys   keyPair
	signer note.Signer

	open sync.RWMutex // read-held during each use of db, never while a caller's code runs
	db   *pebble.DB   // nil once closed

	writing  sync.Mutex // held for a whole change
	mu       sync.Mutex // held to read or replace what follows
	tip      tip
	released mark
}

var errClosed = errors.New("the audit log is closed")

// Open opens the log in dir, or starts one there with a new key. A folder of a
// newer format is refused untouched. On a full disk, Open does not return until
// there is room.
func Open(dir string, logger *slog.Logger) (*Log, error) {
	return open(onDisk(dir, logger), newKeys)
}

// OpenReadOnly opens a log that no process is writing to.
func OpenReadOnly(dir string, logger *slog.Logger) (*Log, error) {
	f := onDisk(dir, logger)
	f.readOnly = true
	return open(f, newKeys)
}

func newKeys() (keys keyPair, err error) {
	keys.Private, keys.Public, err = note.GenerateKey(rand.Reader, "fuseline-audit-"+strings.ToLower(rand.Text()[:16]))
	return keys, err
}

func open(f folder, firstKeys func() (keyPair, error)) (*Log, error) {
	db, err := f.openStore()
	if err != nil {
		return nil, fmt.Errorf("open the audit log: %w", err)
	}
	l := &Log{db: db}
	if err := l.load(firstKeys); err != nil {
		return nil, fmt.Errorf("open the audit log in %s: %w", f.dir, errors.Join(err, db.Close()))
	}
	return l, nil
}

func (l *Log) load(firstKeys func() (keyPair, error)) error {
	err := errors.Join(l.getJSON(keysKey, &l.keys), l.getJSON(appendedKey, &l.tip.mark), l.getJSON(releasedKey, &l.released))
	if err != nil {
		return err
	}
	if l.keys == (keyPair{}) && l.tip.Size == 0 {
		if l.keys, err = firstKeys(); err != nil {
			return err
		}
		if err := l.commit(func(b *pebble.Batch) error { return setJSON(b, keysKey, l.keys) }); err != nil {
			return err
		}
	}
	if l.signer, err = note.NewSigner(l.keys.Private); err != nil {
		return fmt.Errorf("signing key: %w", err)
	}
	if l.tip.Size == 0 {
		return nil
	}
	if l.tip.tree, err = l.run(0, l.tip.Size); err != nil {
		return err
	}
	last, err := l.record(l.tip.Size - 1)
	if err != nil {
		return err
	}
	place, err := parseLink(last.line)
	l.tip.hash, l.tip.time, l.tip.linked = last.hash(0), place.time, place.salted
	return err
}

// Close closes the store. Reads in progress fail.
func (l *Log) Close() error {
	l.open.Lock()
	defer l.open.Unlock()
	if l.db == nil {
		return nil
	}
	db := l.db
	l.db = nil
	return db.Close()
}

// Append records the entries whose ids are new, and stores position, which is
// the caller's own note of how far it has read. It returns once all that is
// synced. After an error nothing has changed.
func (l *Log) Append(entries []Entry, position []byte) error {
	return l.grow(position, func(g *growth) error {
		var line []byte
		for _, e := range entries {
			isNew, err := g.claim(e.ID)
			if err != nil {
				return err
			}
			if !isNew {
				continue
			}
			if e.Time = e.Time.UTC().Truncate(time.Microsecond); e.Time.Before(g.time) {
				e.Time = g.time
			}
			g.linked = g.linked || e.LinkTenants
			e.LinkTenants = g.linked
			if line, err = beginLine(line[:0], g.Size, e); err != nil {
				return fmt.Errorf("entry of type %q: %w", e.Type, err)
			}
			if g.linked {
				if line, err = l.appendTenantLink(line, g); err != nil {
					return err
				}
			}
			line = endLine(line, g.hash)
			if err := g.add(line, e.Time); err != nil {
				return err
			}
		}
		return nil
	})
}

// growth is a batch of records on its way into the log.
type growth struct {
	tip
	ids     *pebble.Iterator
	batch   *pebble.Batch
	claimed map[string]bool
	tenants map[string]int64 // the last record of each that has one in this batch
	mac     hash.Hash        // makes salts
	value   []byte
}

func (l *Log) grow(position []byte, fill func(*growth) error) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	g := growth{tip: l.tip, claimed: map[string]bool{}, tenants: map[string]int64{}, mac: l.saltMaker()}
	g.tree, g.Position = slices.Clone(g.tree), bytes.Clone(position)
	err := l.commit(func(b *pebble.Batch) error {
		// Unlike Get, an iterator can use the filters of the last level, where most ids are.
		ids, err := l.db.NewIter(&pebble.IterOptions{UseL6Filters: true, UpperBound: []byte(recordPrefix)})
		if err != nil {
			return err
		}
		g.ids, g.batch = ids, b
		if err := errors.Join(fill(&g), ids.Close()); err != nil {
			return err
		}
		for tenant, last := range g.tenants {
			if err := setJSON(b, tenantPrefix+tenant, last); err != nil {
				return err
			}
		}
		return setJSON(b, appendedKey, g.mark)
	})
	if err != nil {
		return fmt.Errorf("append to the audit log: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tip = g.tip
	return nil
}

// claim reports whether id is new, and stores it so that a repeat is dropped.
func (g *growth) claim(id string) (bool, error) {
	if id == "" {
		return true, nil
	}
	if g.claimed[id] {
		return false, nil
	}
	g.claimed[id] = true
	key := []byte(idPrefix + id)
	if g.ids.SeekPrefixGE(key) || g.ids.Error() != nil {
		return false, g.ids.Error()
	}
	return true, g.batch.Set(key, nil, nil)
}

func (g *growth) add(line []byte, at time.Time) error {
	index := g.Size
	g.Size, g.hash, g.time, g.value = index+1, tlog.RecordHash(line), at, g.value[:0]
	g.tree.push(subtree{start: index, hash: g.hash}, func(h tlog.Hash) { g.value = append(g.value, h[:]...) })
	g.value = append(g.value, line...)
	return g.batch.Set(recordKey(index), g.value, nil)
}

// Position returns what the last [Log.Append] was given, or nil.
func (l *Log) Position() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.Clone(l.tip.Position)
}

// Release lets everything appended so far be signed, read and backed up.
func (l *Log) Release() error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.released.Size == l.tip.Size && bytes.Equal(l.released.Position, l.tip.Position) {
		return nil
	}
	if err := l.commit(func(b *pebble.Batch) error { return setJSON(b, releasedKey, l.tip.mark) }); err != nil {
		return fmt.Errorf("release audit records: %w", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.released = l.tip.mark
	return nil
}

// Released returns the number of records released.
func (l *Log) Released() int64 { return l.releasedMark().Size }

func (l *Log) releasedMark() mark {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.released
}

// use runs f while the store cannot be closed.
func (l *Log) use(f func() error) error {
	l.open.RLock()
	defer l.open.RUnlock()
	if l.db == nil {
		return errClosed
	}
	return f()
}

func (l *Log) commit(fill func(*pebble.Batch) error) error {
	return l.use(func() error {
		batch := l.db.NewBatch()
		err := fill(batch)
		if err == nil {
			err = batch.Commit(pebble.Sync)
		}
		return errors.Join(err, batch.Close())
	})
}

func (l *Log) get(key []byte) (value []byte, err error) {
	err = l.use(func() error {
		stored, closer, err := l.db.Get(key)
		if err != nil {
			return err
		}
		value = bytes.Clone(stored)
		return closer.Close()
	})
	return value, err
}

// getJSON leaves v alone if the key is absent.
func (l *Log) getJSON(key string, v any) error {
	return l.use(func() error { return readJSON(l.db, key, v) })
}

func readJSON(db *pebble.DB, key string, v any) error {
	value, closer, err := db.Get([]byte(key))
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(json.Unmarshal(value, v), closer.Close())
}

func setJSON(b *pebble.Batch, key string, v any) error {
	value, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return b.Set([]byte(key), value, nil)
}
