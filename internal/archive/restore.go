package archive

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/fuseline/fuseline/internal/pebbledir"
)

const (
	draftSuffix  = ".restoring-"
	restoreBatch = 512 << 10
	// maxStored is the most that NATS can be set to carry in a message.
	maxStored = 64 << 20
)

var errNotBackup = errors.New("this is not a backup of an archive")

// Restore makes an archive in dir, which must be missing or empty, from a backup.
// The archive appears there only once it is whole.
func Restore(r io.Reader, dir string, log *slog.Logger) error {
	if err := restore(r, filepath.Clean(dir), Options{Log: log}.withDefaults()); err != nil {
		return fmt.Errorf("restore the archive: %w", err)
	}
	return nil
}

func restore(r io.Reader, dir string, o Options) error {
	if names, err := o.fs.List(dir); len(names) > 0 {
		return fmt.Errorf("%s is not empty: a restore never overwrites, so move it away first", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	backup := bufio.NewReader(r)
	if err := readBackupHeader(backup); err != nil {
		return err
	}
	folder := folderIn(o.fs, dir)
	if err := removeDrafts(folder); err != nil {
		return err
	}
	draft := dir + draftSuffix + strings.ToLower(rand.Text()[:8])
	err := rebuild(backup, draft, o)
	if err == nil {
		_ = o.fs.Remove(dir) // it is missing or empty; if it stays, Rename says why
		err = o.fs.Rename(draft, dir)
	}
	if err != nil {
		return errors.Join(err, o.fs.RemoveAll(draft))
	}
	return folder.Sync()
}

// removeDrafts removes what a crash left of earlier restores into the folder.
func removeDrafts(f pebbledir.Folder) error {
	parent, name := filepath.Split(filepath.Clean(f.Dir))
	parent = filepath.Clean(parent)
	names, err := f.FS.List(parent)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, sibling := range names {
		if strings.HasPrefix(sibling, name+draftSuffix) {
			err = errors.Join(err, f.FS.RemoveAll(f.FS.PathJoin(parent, sibling)))
		}
	}
	return err
}

func readBackupHeader(backup *bufio.Reader) error {
	line, err := backup.ReadSlice('\n')
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
		return err
	}
	number, isBackup := strings.CutPrefix(string(line), backupMagic+" ")
	version, err := strconv.Atoi(strings.TrimSuffix(number, "\n"))
	if !isBackup || err != nil || version < 1 {
		return errNotBackup
	}
	return folderKind.CheckVersion("the backup", version)
}

func rebuild(backup io.Reader, dir string, o Options) error {
	unzipped, err := zstd.NewReader(backup, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(backupWindow))
	if err != nil {
		return err
	}
	defer unzipped.Close()
	// The draft needs no write-ahead log, since it is worthless until it is flushed.
	draft := &Archive{options: o}
	draft.placeCuts()
	options := draft.storeOptions()
	options.DisableWAL = true
	db, err := folderIn(o.fs, dir).Open(options, o.Log)
	if err != nil {
		return err
	}
	if err = copyKeys(db, bufio.NewReaderSize(unzipped, 64<<10)); err != nil {
		err = fmt.Errorf("the backup is cut short or damaged: %w", err)
	} else {
		err = db.Flush()
	}
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	a, err := Open(dir, o)
	if err != nil {
		return err
	}
	return a.Close()
}

func copyKeys(db *pebble.DB, r *bufio.Reader) (err error) {
	batch := db.NewBatch()
	defer func() { err = errors.Join(err, batch.Close()) }()
	var previous, key, value []byte
	var keys uint64
	hasSecret := false
	for ; ; keys++ {
		previous, key = key, previous
		if key, err = readSized(r, key); err != nil {
			return err
		}
		if len(key) == 0 {
			break
		}
		if value, err = readSized(r, value); err != nil {
			return err
		}
		if bytes.Compare(previous, key) >= 0 || !wellFormed(key) {
			return errors.New("a key is out of place")
		}
		hasSecret = hasSecret || bytes.Equal(key, secretKey)
		if err := batch.Set(key, value, nil); err != nil {
			return err
		}
		if batch.Len() >= restoreBatch {
			if err := batch.Commit(pebble.NoSync); err != nil {
				return err
			}
			batch.Reset()
		}
	}
	if written, err := binary.ReadUvarint(r); err != nil || written != keys || !hasSecret {
		return errors.Join(errors.New("keys are missing"), err)
	}
	// The checksum is tested only when the frame is read to its end.
	if _, err := r.ReadByte(); !errors.Is(err, io.EOF) {
		return errors.Join(errors.New("it does not end where it should"), err)
	}
	return batch.Commit(pebble.NoSync)
}

// wellFormed reports whether a key is long enough for the numbers that are read from it.
func wellFormed(key []byte) bool {
	switch key[0] {
	case accountPrefix, phonePrefix, earlyPrefix, tombstonePrefix, fraudPrefix:
		return len(key) == len(digest{})+1+8
	case pairPrefix:
		return len(key) == len(digest{})+1+accountBytes+8
	case recordPrefix, headPrefix, notesPrefix:
		return len(key) > 1+8
	case scrubPrefix:
		return len(key) > 2*(1+8)
	}
	return !belongsToFolder(key)
}

func readSized(r *bufio.Reader, buf []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return nil, err
	}
	if size > maxStored {
		return nil, errors.New("a value is too long")
	}
	buf = slices.Grow(buf[:0], int(size))[:size]
	_, err = io.ReadFull(r, buf)
	return buf, err
}
