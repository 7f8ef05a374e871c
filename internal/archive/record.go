package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/wire"
)

var errDamaged = errors.New("the archive is damaged")

// record is a stored revision.
type record struct {
	history.Revision
	place int64
	// first is the place of the verification's first revision.
	first int64
	// stored is the event's own time, which is before place if the stream's clock went back.
	stored int64
}

// The fields of a record. Those that repeat from one record to the next are side by
// side, so that they compress as one.
const (
	fieldKey protowire.Number = iota + 1
	fieldBodyHash
	fieldReceivedMillis
	fieldReceivedNanos
	fieldSinceFirst
	fieldSinceStored
	fieldGrounds
	fieldConfigHash
	fieldJSON
	fieldCost
	fieldUnstated
)

func (r *record) append(b []byte) []byte {
	b = appendBytes(b, fieldKey, r.Key)
	b = appendBytes(b, fieldBodyHash, r.BodyHash)
	if !r.Received.IsZero() {
		b = protowire.AppendVarint(protowire.AppendTag(b, fieldReceivedMillis, protowire.VarintType), uint64(r.Received.UnixMilli()))
		b = appendNumber(b, fieldReceivedNanos, int64(r.Received.Nanosecond())%int64(time.Millisecond))
	}
	b = appendNumber(b, fieldSinceFirst, r.place-r.first)
	b = appendNumber(b, fieldSinceStored, r.place-r.stored)
	b = appendNumber(b, fieldGrounds, int64(r.Grounds))
	b = appendBytes(b, fieldConfigHash, r.ConfigHash)
	if len(r.Cost) > 0 {
		cost, _ := json.Marshal(r.Cost) // cannot fail; its keys are sorted, so that equal bills compress to almost nothing
		b = appendBytes(b, fieldCost, cost)
	}
	b = appendBytes(b, fieldUnstated, r.Unstated)
	return appendBytes(b, fieldJSON, r.JSON)
}

// decodeRecord returns a record that shares no memory with value.
func decodeRecord(place int64, value []byte) (record, error) {
	r := record{place: place, first: place, stored: place}
	err := eachField(value, func(field protowire.Number, n int64, data []byte) {
		switch field {
		case fieldKey:
			r.Key = string(data)
		case fieldBodyHash:
			r.BodyHash = string(data)
		case fieldReceivedMillis:
			r.Received = time.UnixMilli(n).UTC()
		case fieldReceivedNanos:
			r.Received = r.Received.Add(time.Duration(n))
		case fieldSinceFirst:
			r.first -= n
		case fieldSinceStored:
			r.stored -= n
		case fieldGrounds:
			r.Grounds = fusion.Grounds(n)
		case fieldConfigHash:
			r.ConfigHash = string(data)
		case fieldCost:
			_ = json.Unmarshal(data, &r.Cost) // a verdict is not given up for its cost
		case fieldUnstated:
			r.Unstated = string(data)
		case fieldJSON:
			r.JSON = bytes.Clone(data)
		}
	})
	r.Stored = time.Unix(0, r.stored).UTC()
	return r, err
}

// summary is what the archive needs to know of a streams.Verdict.
type summary struct {
	Revision  int       `json:"revision"`
	Tenant    string    `json:"tenant"`
	Phone     string    `json:"phone"`
	Account   string    `json:"account"`
	Feature   string    `json:"feature"`
	Status    string    `json:"status"`
	Decision  string    `json:"decision"`
	Final     bool      `json:"final"`
	Findings  []string  `json:"findings"`
	Rules     []string  `json:"rules"`
	DecidedAt time.Time `json:"decided_at"`
}

// summarize checks all of the JSON, with the package that encoding/json/v2 comes from,
// which is quick to skip a field. Its error does not quote the verdict.
func summarize(verdict []byte) (s summary, _ error) {
	if jsonv2.Unmarshal(verdict, &s, wire.Lenient) != nil || s.Tenant == "" {
		return s, errDamaged
	}
	return s, nil
}

// indexEntry is the value of a key in any of the indexes.
type indexEntry struct {
	tenant string
	// first is set in the index by key. The others have it in their keys.
	first int64
	// account is set in the index by number, so that a number's checks and its
	// distinct accounts can be counted without reading a record.
	account []byte
}

const (
	fieldTenant protowire.Number = iota + 1
	fieldFirst
	fieldAccount
)

// accountBytes of an account's digest tell one number's accounts apart.
const accountBytes = 6

func (e indexEntry) append(b []byte) []byte {
	return appendBytes(appendNumber(appendBytes(b, fieldTenant, e.tenant), fieldFirst, e.first), fieldAccount, e.account)
}

func decodeIndexEntry(value []byte) (e indexEntry, _ error) {
	err := eachField(value, func(field protowire.Number, n int64, data []byte) {
		switch field {
		case fieldTenant:
			e.tenant = string(data)
		case fieldFirst:
			e.first = n
		case fieldAccount:
			e.account = bytes.Clone(data)
		}
	})
	return e, err
}

func appendNumber(b []byte, field protowire.Number, n int64) []byte {
	if n == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), uint64(n))
}

func appendBytes[T ~string | ~[]byte](b []byte, field protowire.Number, data T) []byte {
	if len(data) == 0 {
		return b
	}
	return append(protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(len(data))), data...)
}

func eachField(b []byte, visit func(field protowire.Number, n int64, data []byte)) error {
	for len(b) > 0 {
		field, kind, size := protowire.ConsumeTag(b)
		if size < 0 {
			return errDamaged
		}
		b = b[size:]
		var n uint64
		var data []byte
		switch kind {
		case protowire.VarintType:
			n, size = protowire.ConsumeVarint(b)
		case protowire.BytesType:
			data, size = protowire.ConsumeBytes(b)
		default:
			size = protowire.ConsumeFieldValue(field, kind, b)
		}
		if size < 0 {
			return errDamaged
		}
		b = b[size:]
		visit(field, int64(n), data)
	}
	return nil
}
