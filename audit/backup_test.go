package audit

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func backupOf(t *testing.T, l *Log) []byte {
	t.Helper()
	var backup bytes.Buffer
	check(t, l.Backup(&backup))
	return backup.Bytes()
}

func TestBackupAndRestore(t *testing.T) {
	t.Parallel()
	const count = 12_000 // more than one batch of a restore
	l := newLog(t, events(0, count))
	saved := checkpointOf(t, l)
	check(t, l.Append(events(count, count+5), []byte("not released")))

	dir := filepath.Join(t.TempDir(), "data", "audit")
	head, err := Restore(bytes.NewReader(backupOf(t, l)), dir, quiet)
	check(t, err)
	restored := openIn(t, onDisk(dir, quiet), newKeys)
	if head.Size != count || restored.Key() != l.Key() || string(restored.Position()) != "position" {
		t.Errorf("restored %+v with key %s at %q", head, restored.Key(), restored.Position())
	}
	// It still knows the ids, and grows into the same log.
	if add(t, restored, events(0, count+5)).Head() != l.Head() {
		t.Errorf("the restored log went on to %+v, and the first to %+v", restored.Head(), l.Head())
	}
	_, err = Verify(bytes.NewReader(exported(t, restored, Range{})), l.Key(), saved)
	check(t, err)

	if _, err := Restore(bytes.NewReader(backupOf(t, l)), dir, quiet); err == nil || !strings.Contains(err.Error(), "never overwrites") {
		t.Errorf("restore over a log: %v", err)
	}
}

func TestBadBackupLeavesNothing(t *testing.T) {
	l := newLog(t, events(0, 50))
	good := backupOf(t, l)
	edited := func(old, with string) []byte {
		r, err := gzip.NewReader(bytes.NewReader(good))
		check(t, err)
		text, err := io.ReadAll(r)
		check(t, err)
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, err = w.Write(bytes.Replace(text, []byte(old), []byte(with), 1))
		check(t, err)
		check(t, w.Close())
		return out.Bytes()
	}
	for want, backup := range map[string][]byte{
		"not a backup":     exported(t, l, Range{}),
		"unexpected EOF":   good[:len(good)-4],
		"record 7":         edited(`"n":7`, `"n":8`),
		"format version 3": edited(`"version":1`, `"version":3`),
		"does not go with": edited(l.keys.Private, newLog(t, nil).keys.Private),
	} {
		parent := t.TempDir()
		if _, err := Restore(bytes.NewReader(backup), filepath.Join(parent, "audit"), quiet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %q", err, want)
		}
		if left, _ := os.ReadDir(parent); len(left) > 0 {
			t.Errorf("%s: %v was left behind", want, left)
		}
	}
}
