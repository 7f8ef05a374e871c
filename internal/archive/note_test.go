package archive

import (
	"bytes"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/archive/archivetest"
	"github.com/fuseline/fuseline/internal/history"
)

func TestNotesSurviveABackupAndLeaveTheFilesWithTheirVerification(t *testing.T) {
	const text = "her brother had the phone"
	for name, remove := range map[string]func(*world, *Archive){
		"erased": func(*world, *Archive) {},
		"expired before the erasure": func(w *world, a *Archive) {
			w.keep(Retention{Default: time.Hour})
			check(w, a.drop(w.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			dir, o := w.onDisk()
			a, first := w.openWith(dir, o), w.marked()
			noted := history.Verification{Revisions: []history.Revision{*first.Revision}}
			note := history.Note{Author: "ana", Text: text, At: w.now()}
			twice := []history.Event{w.event(history.Event{Note: noted.Annotate(note)}), w.event(history.Event{Note: noted.Annotate(note)})}
			w.pass(time.Hour)
			w.apply(a, slices.Concat([]history.Event{first}, twice, w.fresh("acme", 100))...)
			check(t, a.purge(t.Context(), span{[]byte{0}, []byte{255}}))

			// Or else the first compaction of the indexes would clear the note out by chance.
			check(t, a.compactIndexes(t.Context(), 0, 0))

			var backup bytes.Buffer
			check(t, a.Backup(&backup))
			copied := filepath.Join(t.TempDir(), "restored")
			check(t, restore(&backup, copied, o))
			wantSame(t, "the restored notes", must(w.openWith(copied, o).Whole(first.Revision.Key)).Notes, []history.Note{note})
			if len(must(archivetest.Contains(dir, []byte(text)))) == 0 {
				t.Fatal("the note is in no file to begin with")
			}

			remove(w, a)
			w.apply(a, w.erasure(markedToken))
			w.scrubbed(a)
			if files := must(archivetest.Contains(dir, []byte(text))); len(files) > 0 {
				t.Errorf("the note is still in %s", files)
			}
		})
	}
}
