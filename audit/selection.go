package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/mod/sumdb/tlog"
)

// selection is what the note of one tenant's export says about its lines.
type selection struct {
	tenant string
	id     string // in a receipt
	// lines counts the records, and indexes is the hash of their indexes.
	lines   int64
	indexes tlog.Hash
	// last is the tenant's last linked record in the whole log, or noRecord.
	last          int64
	unlinkedUntil time.Time
}

func (s selection) noteLines() string {
	text := fmt.Sprintf("tenant %s\nlines %d %s\n", quote(s.tenant), s.lines, s.indexes)
	if s.id != "" {
		return text + "id " + quote(s.id) + "\n"
	}
	return text + fmt.Sprintf("last %d\n", s.last) + timeLine("unlinked", s.unlinkedUntil)
}

func quote(s string) string { return string(appendString(nil, s)) }

// parseLine ignores a name that it does not know.
func (s *selection) parseLine(name, value string) (err error) {
	switch name {
	case "tenant":
		return json.Unmarshal([]byte(value), &s.tenant)
	case "id":
		return json.Unmarshal([]byte(value), &s.id)
	case "last":
		s.last, err = strconv.ParseInt(value, 10, 64)
	case "unlinked":
		return s.unlinkedUntil.UnmarshalText([]byte(value))
	case "lines":
		var indexes string
		if _, err = fmt.Sscanf(value, "%d %s", &s.lines, &indexes); err == nil {
			s.indexes, err = tlog.ParseHash(indexes)
		}
	}
	return err
}

// Each record of a selection has one more member at its end, with the cover of
// the records since the line above. So the export is still a record to a line,
// and is written and checked in constant memory.
const (
	proofPrefix = `,"proof":[`
	proofSuffix = `]}`
)

func hasProof(line []byte) bool { return bytes.HasSuffix(line, []byte(proofSuffix)) }

func appendWithProof(out, record []byte, skipped run) []byte {
	out = append(append(out, record[:len(record)-1]...), proofPrefix...)
	for i, part := range skipped {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(base64.StdEncoding.AppendEncode(append(out, '"'), part.hash[:]), '"')
	}
	return append(out, proofSuffix...)
}

// cutProof is the inverse of appendWithProof.
func cutProof(line []byte) (record []byte, skipped []tlog.Hash, ok bool) {
	at := bytes.LastIndex(line, []byte(proofPrefix))
	if at < 0 || !hasProof(line) || json.Unmarshal(line[at+len(proofPrefix)-1:len(line)-1], &skipped) != nil {
		return nil, nil, false
	}
	return append(line[:at:at], '}'), skipped, true
}
