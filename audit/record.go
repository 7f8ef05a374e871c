package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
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
	// LinkTenants makes this record and all later ones fit for [Log.ExportTenant].
	// Each then has a salt from the log's key, and one whose Fields have a
	// "tenant" names that tenant's record before it.
	LinkTenants bool
}

// A record is a line that starts and ends in a fixed way, so that the verifier
// needs no JSON parser for it:
//
//	{"index":7,"time":"…","occurred_at":"…","type":"…","record_id":"…",…,"prev":"…"}
//
// In a log that links tenants, "tenant_prev" and "salt" come just before "prev".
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
	linkedNames  = slices.Concat(ownNames, []string{"tenant_prev", "salt", "proof"})
	errNotRecord = errors.New("not a record")
)

// beginLine appends the entry's line up to the end of its fields. e.Time is final.
func beginLine(line []byte, index int64, e Entry) ([]byte, error) {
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
	if e.LinkTenants {
		return appendFields(line, e.Fields, linkedNames)
	}
	return appendFields(line, e.Fields, ownNames)
}

// endLine appends the rest, without a newline.
func endLine(line []byte, prev tlog.Hash) []byte {
	line = base64.StdEncoding.AppendEncode(append(line, prevPrefix...), prev[:])
	return append(line, lineSuffix...)
}

func appendString(line []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // cannot fail for a string
	return append(line, quoted...)
}

// appendFields appends the members of a JSON object, each after a comma.
func appendFields(line, fields []byte, own []string) ([]byte, error) {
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
	line = renameOwn(line, start, own)
	line[start] = ','
	return line[:len(line)-1], nil
}

// renameOwn keeps the compact object at line[start:] from shadowing the
// record's own members.
func renameOwn(line []byte, start int, own []string) []byte {
	var clashes []int
	for first, end := range memberNames(line[start:]) {
		if slices.Contains(own, string(line[start+first:start+end])) {
			clashes = append(clashes, start+first)
		}
	}
	for _, at := range slices.Backward(clashes) {
		line = slices.Insert(line, at, '_')
	}
	return line
}

// memberNames yields where each name of a compact object's own members starts
// and ends. The object may be cut off.
func memberNames(object []byte) iter.Seq2[int, int] {
	return func(yield func(first, end int) bool) {
		depth := 0
		for i := 0; i < len(object); i++ {
			switch object[i] {
			case '{', '[':
				depth++
			case '}', ']':
				depth--
			case '"':
				first := i + 1
				i = stringEnd(object, first)
				if depth == 1 && i+1 < len(object) && object[i+1] == ':' && !yield(first, i) {
					return
				}
			}
		}
	}
}

// stringEnd returns the place of the quote that ends a string, or len(text).
func stringEnd(text []byte, first int) int {
	for i := first; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return len(text)
}

// textMember returns a record's member of this name, or "" if it is no string.
// It is several times as fast as decoding the line.
func textMember(line []byte, name string) (text string) {
	for first, end := range memberNames(line) {
		if string(line[first:end]) != name {
			continue
		}
		value := line[end+len(`":`):]
		last := stringEnd(value, 1)
		if last >= len(value) || value[0] != '"' {
			return ""
		}
		if !bytes.ContainsRune(value[:last], '\\') {
			return string(value[1:last])
		}
		_ = json.Unmarshal(value[:last+1], &text) // a bad escape leaves it empty
		return text
	}
	return ""
}

// link is a record's place in the log, as the record itself states it.
type link struct {
	index int64
	time  time.Time
	prev  tlog.Hash
	tenantLink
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
	l.tenantLink = parseTenantLink(rest[:prevAt-len(prevPrefix)])
	return l, nil
}
