package audit

import (
	"encoding/json"
	"errors"
	"io"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

// Range says what to export.
type Range struct {
	// From and To limit the records' time: From is included and To is not.
	// A zero time is no limit.
	From, To time.Time
	// Checkpoint, if set, is an earlier result of [Log.Checkpoint]. The export
	// then holds what is needed to tell whether the log has only grown since.
	Checkpoint []byte
}

const (
	trailerType   = "checkpoint"
	exportVersion = 1
	// selectionVersion is that of an export whose records are not consecutive.
	selectionVersion = 2
)

// trailer is the last line of an export.
type trailer struct {
	Type    string `json:"type"`
	Version int    `json:"version"`
	// Note is the signed statement.
	Note string `json:"note"`
	// Before and After are the lines next to the range, where the log has them.
	// Their times show that the range is whole.
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
	// Left and Right cover the records further out.
	Left  []tlog.Hash `json:"left"`
	Right []tlog.Hash `json:"right"`
	// Prev is the hash of the line above, to tell when that is the bad one.
	Prev  tlog.Hash `json:"prev,omitzero"`
	Since *since    `json:"since,omitempty"`
}

// since proves that the tree extends an earlier one.
type since struct {
	Size  int64          `json:"size"`
	Root  tlog.Hash      `json:"root"`
	Proof tlog.TreeProof `json:"proof"`
}

// Export writes the released records of a range as JSON Lines, in constant
// memory, and then a line with the proof that [Verify] checks.
func (l *Log) Export(w io.Writer, r Range) error { return l.export(w, r, l.Released()) }

func (l *Log) export(w io.Writer, r Range, size int64) error {
	s, err := l.statement(size)
	if err != nil {
		return err
	}
	s.isExport, s.from, s.to = true, r.From, r.To
	if s.first, s.end, err = l.indexes(r.From, r.To, size); err != nil {
		return err
	}
	last, err := l.prove(s)
	if err != nil {
		return err
	}
	if r.Checkpoint != nil {
		if last.Since, err = l.proveSince(r.Checkpoint, size); err != nil {
			return err
		}
	}
	for chunk, err := range l.chunks(s.first, s.end) {
		if err != nil {
			return err
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return json.NewEncoder(w).Encode(last)
}

func (l *Log) prove(s statement) (trailer, error) {
	signed, signErr := s.sign(l.signer)
	left, leftErr := l.run(0, s.first-1)
	right, rightErr := l.run(s.end+1, s.size)
	t := trailer{Type: trailerType, Version: exportVersion, Note: string(signed), Left: left.hashes(), Right: right.hashes()}
	var before, after stored
	var beforeErr, afterErr, prevErr error
	if s.first > 0 {
		before, beforeErr = l.record(s.first - 1)
	}
	if s.end < s.size {
		after, afterErr = l.record(s.end)
	}
	if s.first < s.end {
		t.Prev, prevErr = l.hash(subtree{start: s.end - 1})
	}
	t.Before, t.After = string(before.line), string(after.line)
	return t, errors.Join(signErr, leftErr, rightErr, beforeErr, afterErr, prevErr)
}

// proveSince takes only the size from the checkpoint. Whether the log really
// extends it is for the verifier to say, not for the log.
func (l *Log) proveSince(checkpoint []byte, size int64) (*since, error) {
	earlier, err := parseStatement(tidyNote(checkpoint))
	if err != nil || earlier.size == 0 || earlier.size > size {
		return nil, err
	}
	then, err := l.run(0, earlier.size)
	if err != nil {
		return nil, err
	}
	proof, err := tlog.ProveTree(size, earlier.size, tlog.HashReaderFunc(l.readHashes))
	return &since{Size: earlier.size, Root: root(then), Proof: proof}, err
}
