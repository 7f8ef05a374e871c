package archive

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/zstd"
)

// A backup is a line with backupMagic and the folder's format, and then one Zstandard
// frame with a checksum. That holds the archive's keys in order, each followed by its
// value and both after their lengths, then an empty key and the number of keys.
const (
	backupMagic  = "fuseline-history-backup"
	backupWindow = 1 << 20
	backupChunk  = 256 << 10
)

// Backup writes the archive as it is at this moment, with its position and its secret,
// while it stays in use. It fails if it keeps erased data in the files for minutes.
func (a *Archive) Backup(w io.Writer) error {
	if err := a.backup(w); err != nil {
		return fmt.Errorf("back up the archive: %w", err)
	}
	return nil
}

func (a *Archive) backup(w io.Writer) (err error) {
	var b *backup
	err = a.use(func() (err error) {
		b, err = a.backups.start(a.db)
		return err
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.backups.end(b)) }()

	if _, err := fmt.Fprintln(w, backupMagic, folderKind.Version); err != nil {
		return err
	}
	zipped, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(backupWindow))
	if err != nil {
		return err
	}
	var chunk []byte
	for more := true; more; {
		if chunk, more, err = b.next(chunk[:0]); err != nil {
			return err
		}
		if _, err := zipped.Write(chunk); err != nil {
			return err
		}
	}
	return zipped.Close()
}

// backup reads through one iterator. Unlike a snapshot, that lets compactions drop
// erased records, though it keeps their old files until it is closed.
type backup struct {
	number int64
	mu     sync.Mutex // never held while the caller's writer runs
	it     *pebble.Iterator
	keys   uint64
	// stopped says why it was closed.
	stopped error
}

func (b *backup) next(chunk []byte) (_ []byte, more bool, _ error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopped != nil {
		return nil, false, b.stopped
	}
	for ; b.it.Valid(); b.it.Next() {
		if len(chunk) >= backupChunk {
			return chunk, true, nil
		}
		key := b.it.Key()
		if belongsToFolder(key) {
			continue
		}
		value, err := b.it.ValueAndErr()
		if err != nil {
			return nil, false, err
		}
		chunk = append(binary.AppendUvarint(chunk, uint64(len(key))), key...)
		chunk = append(binary.AppendUvarint(chunk, uint64(len(value))), value...)
		b.keys++
	}
	return binary.AppendUvarint(append(chunk, 0), b.keys), false, b.it.Error()
}

func belongsToFolder(key []byte) bool {
	return bytes.Equal(key, idKey) || bytes.Equal(key, acceptLossKey)
}

func (b *backup) stop(why error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.stopped != nil {
		return nil
	}
	b.stopped = why
	return b.it.Close()
}

// backups are those in progress, so that one with a stalled writer can be stopped.
type backups struct {
	mu      sync.Mutex
	started int64
	running map[*backup]bool
}

func (s *backups) start(db *pebble.DB) (*backup, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	it, err := db.NewIter(nil)
	if err != nil {
		return nil, err
	}
	it.First()
	s.started++
	b := &backup{number: s.started, it: it}
	if s.running == nil {
		s.running = map[*backup]bool{}
	}
	s.running[b] = true
	return b, nil
}

func (s *backups) latest() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.started
}

func (s *backups) end(b *backup) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, b)
	return b.stop(errClosed)
}

// stop fails the backups up to a number.
func (s *backups) stop(why error, upTo int64) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for b := range s.running {
		if b.number <= upTo {
			err = errors.Join(err, b.stop(why))
		}
	}
	return err
}
