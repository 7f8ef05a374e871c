package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"golang.org/x/mod/sumdb/tlog"
)

// Entry is an event to record.
type Entry struct {
	// ID names the event for ever: a later entry with the same one is dropped.
	// An entry without one is always recorded.
	ID   string
	Type string
	// Time is when the event was first stored. The log raises it to the time of
	// the record before, and reads no clock itself: the same entries always
	// give the same tree.
	Time       time.Time
	OccurredAt time.Time
	// Fields is a JSON object of at most 4 MiB, or empty. Its members go beside
	// the record's own; one that has the name of those gains a leading "_".
	Fields json.RawMessage
}

// A record is a line that starts and ends in a fixed way, so that the verifier
// needs no JSON parser for it:
//
//	{"index":7,"time":"…","occurred_at":"…","type":"…","record_id":"…",…,"prev":"…"}
const (
	indexPrefix = `{"index":`
	timePrefix  = `,"time":"`
	prevPrefix  = `,"prev":"`
	lineSuffix  = `"}`
	timeLayout  = "2006-01-02T15:04:05.000000Z"
	hashText    = (tlog.HashSize + 2) / 3 * 4

	maxFields = 4 << 20
	maxLine   = 8 * maxFields // a checkpoint line quotes two records
)

var (
	ownNames     = []string{"index", "time", "occurred_at", "type", "record_id", "prev"}
	errNotRecord = errors.New("not a record")
)

// appendLine appends the entry's line, without a newline. e.Time is final.
func appendLine(line []byte, index int64, e Entry, prev tlog.Hash) ([]byte, error) {
	if e.Time.Year() > 9999 {
		return nil, fmt.Errorf("time %s is too late for RFC 3339", e.Time)
	}
	line = strconv.AppendInt(append(line, indexPrefix...), index, 10)
	line = e.Time.UTC().AppendFormat(append(line, timePrefix...), timeLayout)
	line = e.OccurredAt.UTC().AppendFormat(append(line, `","occurred_at":"`...), timeLayout)
	line = appendString(append(line, `","type":`...), e.Type)
	if e.ID != "" {
		line = appendString(append(line, `,"record_id":`...), e.ID)
	}
	line, err := appendFields(line, e.Fields)
	if err != nil {
		return nil, err
	}
	line = base64.StdEncoding.AppendEncode(append(line, prevPrefix...), prev[:])
	return append(line, lineSuffix...), nil
}

func appendString(line []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // cannot fail for a string
	return append(line, quoted...)
}

// appendFields appends the members of a JSON object, each after a comma.
func appendFields(line, fields []byte) ([]byte, error) {
	if len(fields) == 0 {
		return line, nil
	}
	if len(fields) > maxFields {
		return nil, fmt.Errorf("fields of %d bytes are over the limit of %d", len(fields), maxFields)
	}
	if !utf8.Valid(fields) {
		fields = bytes.ToValidUTF8(fields, []byte("\uFFFD"))
	}
	buffer := bytes.NewBuffer(line)
	if err := json.Compact(buffer, fields); err != nil {
		return nil, fmt.Errorf("fields: %w", err)
	}
	start, line := len(line), buffer.Bytes()
	switch {
	case line[start] != '{':
		return nil, errors.New("fields are not a JSON object")
	case line[start+1] == '}':
		return line[:start], nil
	}
	line = renameOwn(line, start)
	line[start] = ','
	return line[:len(line)-1], nil
}

// renameOwn keeps the compact object at line[start:] from shadowing the
// record's own members.
func renameOwn(line []byte, start int) []byte {
	depth := 0
	for i := start; i < len(line); i++ {
		switch line[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			first := i + 1
			for i = first; line[i] != '"'; i++ {
				if line[i] == '\\' {
					i++
				}
			}
			if depth == 1 && line[i+1] == ':' && slices.Contains(ownNames, string(line[first:i])) {
				line = slices.Insert(line, first, '_')
				i++
			}
		}
	}
	return line
}

// link is a record's place in the log, as the record itself states it.
type link struct {
	index int64
	time  time.Time
	prev  tlog.Hash
}

func parseLink(line []byte) (link, error) {
	rest, isRecord := bytes.CutPrefix(line, []byte(indexPrefix))
	index, rest, _ := bytes.Cut(rest, []byte(timePrefix))
	rest, closed := bytes.CutSuffix(rest, []byte(lineSuffix))
	prevAt := len(rest) - hashText
	if !isRecord || !closed || prevAt < len(timeLayout) || !bytes.HasSuffix(rest[:prevAt], []byte(prevPrefix)) {
		return link{}, errNotRecord
	}
	var l link
	var indexErr, prevErr error
	l.index, indexErr = strconv.ParseInt(string(index), 10, 64)
	l.prev, prevErr = tlog.ParseHash(string(rest[prevAt:]))
	if indexErr != nil || prevErr != nil || l.index < 0 || l.time.UnmarshalText(rest[:len(timeLayout)]) != nil {
		return link{}, errNotRecord
	}
	return l, nil
}
