package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/fuseline/fuseline/internal/wire"
)

// A cursor is, in URL-safe base 64: its version, its kind, two numbers, and a
// checksum that also covers the tenants. It needs no secret, since it gives access
// to nothing, and so every archive understands it.
type cursor struct {
	kind byte
	// place is the last that the reader has passed.
	place int64
	// knownLoss is the end of the latest loss that was recorded before the reader began.
	knownLoss int64
}

const (
	cursorVersion = 1
	searchCursor  = 's'
	feedCursor    = 'f'

	cursorBody  = 2 + 8 + 8
	cursorBytes = cursorBody + 6
)

func (c cursor) encode(tenants ...string) string {
	body := withNumber(withNumber([]byte{cursorVersion, c.kind}, c.place), c.knownLoss)
	return base64.RawURLEncoding.EncodeToString(append(body, cursorSum(body, tenants)...))
}

func cursorSum(body []byte, tenants []string) []byte {
	covered := bytes.Clone(body)
	for _, tenant := range distinct(tenants) {
		covered = append(binary.AppendUvarint(covered, uint64(len(tenant))), tenant...)
	}
	sum := sha256.Sum256(covered)
	return sum[:cursorBytes-cursorBody]
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func decodeCursor(text string, kind byte, tenants ...string) (cursor, error) {
	raw, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(raw) != cursorBytes || raw[0] != cursorVersion {
		return cursor{}, wire.Invalid("after", "is not a cursor: pass the next of the page before, unchanged")
	}
	c := cursor{kind: raw[1], place: lastNumber(raw[:cursorBody-8]), knownLoss: lastNumber(raw[:cursorBody])}
	switch {
	case c.encode(tenants...) != text || c.place < 0 || c.knownLoss < 0:
		return cursor{}, wire.Invalid("after", "was changed, or is another tenant's cursor")
	case c.kind == kind:
		return c, nil
	case kind == feedCursor:
		return cursor{}, wire.Invalid("after", "is the cursor of a search, not of the feed")
	}
	return cursor{}, wire.Invalid("after", "is the cursor of the feed, not of a search")
}
