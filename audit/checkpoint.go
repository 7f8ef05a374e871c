package audit

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

// Head sums up a log at one size. Two equal heads have the same records.
type Head struct {
	// Log is the log's id, which is also the name of its key.
	Log  string `json:"log"`
	Size int64  `json:"size"`
	// Root is the tree's hash, in base64.
	Root string `json:"root"`
}

// maxSize keeps the arithmetic on a checkpoint's numbers from overflowing.
const maxSize = 1 << 60

// statement is the text of a signed note: a tree head and, for an export, the
// range that it claims to hold.
type statement struct {
	log      string
	size     int64
	root     tlog.Hash
	signedAt time.Time

	isExport   bool
	first, end int64
	from, to   time.Time // zero: no limit

	// selection is set, in place of isExport, for one tenant's records.
	selection
}

func (s statement) head() Head { return Head{Log: s.log, Size: s.size, Root: s.root.String()} }

func (s statement) sign(signer note.Signer) ([]byte, error) {
	text := fmt.Sprintf("%s\n%d\n%s\n", s.log, s.size, s.root)
	text += timeLine("signed", s.signedAt)
	if s.isExport {
		text += fmt.Sprintf("records %d %d\n", s.first, s.end) + timeLine("from", s.from) + timeLine("to", s.to)
	}
	if s.tenant != "" {
		text += s.noteLines() + timeLine("from", s.from) + timeLine("to", s.to)
	}
	return note.Sign(&note.Note{Text: text}, signer)
}

func timeLine(name string, t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return name + " " + t.UTC().Format(time.RFC3339Nano) + "\n"
}

// tidyNote undoes what mail and editors do to a saved checkpoint.
func tidyNote(signed []byte) string {
	text := strings.TrimPrefix(string(signed), "\uFEFF")
	return strings.TrimSpace(strings.ReplaceAll(text, "\r\n", "\n")) + "\n"
}

// openStatement reads a note that the key has signed.
func openStatement(signed string, key note.Verifier) (statement, error) {
	opened, err := note.Open([]byte(signed), note.VerifierList(key))
	if _, otherKey := errors.AsType[*note.UnverifiedNoteError](err); otherKey {
		return statement{}, errors.New("it is not signed by this key")
	}
	if err != nil {
		return statement{}, err
	}
	s, err := parseStatement(opened.Text)
	if err == nil && s.log != key.Name() {
		err = fmt.Errorf("it is of the log %s, and the key is of %s", s.log, key.Name())
	}
	return s, err
}

// parseStatement reads a note's text, and ignores any signatures after it.
func parseStatement(text string) (statement, error) {
	text, _, _ = strings.Cut(text, "\n\n")
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if len(lines) < 3 {
		return statement{}, ErrNotCheckpoint
	}
	s := statement{log: lines[0]}
	var sizeErr, rootErr error
	s.size, sizeErr = strconv.ParseInt(lines[1], 10, 64)
	s.root, rootErr = tlog.ParseHash(lines[2])
	err := errors.Join(sizeErr, rootErr)
	for _, line := range lines[3:] {
		var lineErr error
		switch name, value, _ := strings.Cut(line, " "); name {
		case "signed":
			lineErr = s.signedAt.UnmarshalText([]byte(value))
		case "from":
			lineErr = s.from.UnmarshalText([]byte(value))
		case "to":
			lineErr = s.to.UnmarshalText([]byte(value))
		case "records":
			s.isExport = true
			_, lineErr = fmt.Sscanf(value, "%d %d", &s.first, &s.end)
		default:
			lineErr = s.parseLine(name, value)
		}
		err = errors.Join(err, lineErr)
	}
	if err != nil || s.first < 0 || s.first > s.end || s.end > s.size || s.size > maxSize {
		return statement{}, ErrNotCheckpoint
	}
	return s, nil
}

// ErrNotCheckpoint reports text that was given as a saved checkpoint and is none.
var ErrNotCheckpoint = errors.New("not an audit checkpoint")

// Key returns the public key, for [Verify].
func (l *Log) Key() string { return l.keys.Public }

// Checkpoint signs the head of what has been released. Whoever saves it can
// later demand proof that the log has only grown.
func (l *Log) Checkpoint() ([]byte, error) {
	s, err := l.statement(l.Released())
	if err != nil {
		return nil, err
	}
	return s.sign(l.signer)
}

func (l *Log) statement(size int64) (statement, error) {
	whole, err := l.run(0, size)
	return statement{log: l.signer.Name(), size: size, root: root(whole), signedAt: time.Now().Truncate(time.Millisecond)}, err
}

// Head returns the head of every record appended, released or not.
func (l *Log) Head() Head {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Head{Log: l.signer.Name(), Size: l.tip.Size, Root: root(l.tip.tree).String()}
}

// Extends reports whether earlier is a head that this log has or once had.
func (l *Log) Extends(earlier Head) (bool, error) {
	if earlier.Size < 0 || earlier.Size > l.Head().Size {
		return false, nil
	}
	s, err := l.statement(earlier.Size)
	return err == nil && s.head() == earlier, err
}
