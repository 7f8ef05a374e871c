package audit

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/mod/sumdb/note"

	"github.com/fuseline/fuseline/internal/pebbledir"
)

// A backup is gzip over a header line and a whole export. So it needs no room
// on the log's disk, and a restore checks every record.
type backupHeader struct {
	Type     string  `json:"type"`
	Version  int     `json:"version"`
	Keys     keyPair `json:"keys"`
	Position []byte  `json:"position"`
}

const (
	backupType   = "fuseline-audit-backup"
	restoreBatch = 2 << 20 // bytes
	// linkedBackupVersion is that of a log that links tenants. An older release
	// would restore it without each tenant's last record, and break the links.
	linkedBackupVersion = 2
)

var errNotBackup = errors.New("this is not a backup of an audit log")

// Backup writes the released records, the position that goes with them and
// the signing key, while the log stays in use.
func (l *Log) Backup(w io.Writer) error {
	released := l.releasedMark()
	zipped, err := gzip.NewWriterLevel(w, gzip.BestSpeed)
	if err != nil {
		return err
	}
	header := backupHeader{Type: backupType, Version: formatVersion, Keys: l.keys, Position: released.Position}
	if l.LinksTenants() {
		header.Version = linkedBackupVersion
	}
	if err := json.NewEncoder(zipped).Encode(header); err != nil {
		return err
	}
	if err := l.export(zipped, Range{}, released.Size); err != nil {
		return err
	}
	return zipped.Close()
}

// Restore makes a log in dir, which must be missing or empty, from a backup.
// The log appears there only once all of it has passed verification.
func Restore(backup io.Reader, dir string, logger *slog.Logger) (Head, error) {
	dir = filepath.Clean(dir)
	if names, err := os.ReadDir(dir); len(names) > 0 {
		return Head{}, fmt.Errorf("%s is not empty: a restore never overwrites, so move it away first", dir)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Head{}, err
	}
	header, export, err := openBackup(backup)
	if err != nil {
		return Head{}, err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return Head{}, err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), filepath.Base(dir)+".restoring-")
	if err != nil {
		return Head{}, err
	}
	head, err := rebuild(onDisk(draft, logger), header, export)
	if err == nil {
		_ = os.Remove(dir) // it is missing or empty; if it stays, Rename says why
		err = os.Rename(draft, dir)
	}
	if err != nil {
		return Head{}, fmt.Errorf("restore the audit log: %w", errors.Join(err, os.RemoveAll(draft)))
	}
	return head, onDisk(dir, logger).sync()
}

func openBackup(backup io.Reader) (header backupHeader, export io.Reader, _ error) {
	unzipped, err := gzip.NewReader(backup)
	if err != nil {
		return header, nil, fmt.Errorf("%w: %w", errNotBackup, err)
	}
	lines := bufio.NewReaderSize(unzipped, chunkSize)
	line, err := lines.ReadSlice('\n')
	if err != nil || json.Unmarshal(line, &header) != nil || header.Type != backupType {
		return header, nil, errors.Join(errNotBackup, err)
	}
	return header, lines, pebbledir.Kind{Version: linkedBackupVersion}.CheckVersion("the backup", header.Version)
}

func rebuild(f folder, header backupHeader, export io.Reader) (_ Head, err error) {
	l, err := open(f, func() (keyPair, error) { return header.Keys, nil })
	if err != nil {
		return Head{}, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()

	var pending []byte
	var latest time.Time
	flush := func() error {
		defer func() { pending = pending[:0] }()
		return l.grow(header.Position, func(g *growth) error { return g.addLines(pending, latest) })
	}
	report, err := verify(export, header.Keys.Public, nil, func(line []byte, at time.Time) error {
		pending, latest = append(append(pending, line...), '\n'), at
		if len(pending) < restoreBatch {
			return nil
		}
		return flush()
	})
	if err != nil {
		return Head{}, err
	}
	if err := flush(); err != nil {
		return Head{}, err
	}
	if err := l.checkKeys(); err != nil {
		return Head{}, err
	}
	if l.Head() != report.Head {
		return Head{}, errors.New("the backup holds only part of its log")
	}
	return report.Head, l.Release()
}

// addLines adds finished records, the last of which has the time latest.
func (g *growth) addLines(lines []byte, latest time.Time) error {
	for line := range bytes.Lines(lines) {
		line = line[:len(line)-1]
		place, err := parseLink(line)
		if err != nil {
			return fmt.Errorf("record %d: %w", g.Size, err)
		}
		if _, err := g.claim(textMember(line, "record_id")); err != nil {
			return err
		}
		if g.linked = place.salted; place.ofTenant {
			g.tenants[tenantOf(line)] = g.Size
		}
		if err := g.add(line, latest); err != nil {
			return err
		}
	}
	return nil
}

// checkKeys makes sure that what the log signs will verify.
func (l *Log) checkKeys() error {
	verifier, err := note.NewVerifier(l.keys.Public)
	if err != nil || verifier.KeyHash() != l.signer.KeyHash() {
		return errors.New("the backup's signing key does not go with its public key")
	}
	return nil
}
