package archive

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"math"
	"slices"
	"time"
)

// The first byte of each kind of key. The package comment has the rest.
const (
	accountPrefix   = 'a'
	earlyPrefix     = 'd'
	tombstonePrefix = 'e'
	fraudPrefix     = 'f'
	headPrefix      = 'h'
	keyPrefix       = 'k'
	pairPrefix      = 'n'
	notesPrefix     = 'o'
	phonePrefix     = 'p'
	scrubPrefix     = 'q'
	recordPrefix    = 'r'
	statePrefix     = 's'
	tenantPrefix    = 't'
)

var (
	stateKey  = []byte("s/state")
	secretKey = []byte("s/secret")
	// These two belong to the folder, and are in no backup.
	idKey         = []byte("s/id")
	acceptLossKey = []byte("s/accept-loss")
)

// endOfTime is after every place.
const endOfTime = math.MaxInt64

// nanos gives a time as a place. Times before 1970 or after 2200 are clamped.
func nanos(t time.Time) int64 {
	const year2200 = 7258118400
	switch seconds := t.Unix(); {
	case seconds < 0:
		return 0
	case seconds >= year2200:
		return year2200 * int64(time.Second)
	}
	return t.UnixNano()
}

func withNumber(key []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(slices.Clip(key), uint64(n))
}

// lastNumber reads the number that ends a key.
func lastNumber(key []byte) int64 { return int64(binary.BigEndian.Uint64(key[len(key)-8:])) }

func placeKey(prefix byte, tenant string, place int64) []byte {
	key := append(make([]byte, 0, len(tenant)+11), prefix)
	key = append(binary.AppendUvarint(key, uint64(len(tenant))), tenant...)
	return binary.BigEndian.AppendUint64(key, uint64(place))
}

func recordKey(tenant string, place int64) []byte { return placeKey(recordPrefix, tenant, place) }

func headKey(tenant string, first int64) []byte { return placeKey(headPrefix, tenant, first) }

func notesKey(tenant string, first int64) []byte { return placeKey(notesPrefix, tenant, first) }

func tenantKey(tenant string) []byte { return append([]byte{tenantPrefix}, tenant...) }

func scrubKey(erasure int64) []byte { return withNumber([]byte{scrubPrefix}, erasure) }

// digest is a keyed hash. At 96 bits, two never collide.
type digest [12]byte

func (d digest) key(prefix byte) []byte { return append([]byte{prefix}, d[:]...) }

func (d digest) keyAt(prefix byte, n int64) []byte {
	key := append(append(make([]byte, 0, 1+len(d)+8), prefix), d[:]...)
	return binary.BigEndian.AppendUint64(key, uint64(n))
}

// hasher makes digests for one goroutine.
type hasher struct {
	mac hash.Hash
	buf []byte
}

func newHasher(secret []byte) *hasher { return &hasher{mac: hmac.New(sha256.New, secret)} }

func (h *hasher) sum(text string) digest {
	h.mac.Reset()
	h.buf = append(h.buf[:0], text...)
	h.mac.Write(h.buf)
	h.buf = h.mac.Sum(h.buf[:0])
	return digest(h.buf)
}

// span is the keys from start up to, but without, end.
type span struct{ start, end []byte }

func prefixSpan(prefix byte) span { return span{[]byte{prefix}, []byte{prefix + 1}} }

func (d digest) span(prefix byte) span { return span{d.keyAt(prefix, 0), d.keyAt(prefix, endOfTime)} }

// recordsAfter is a tenant's records after a place.
func recordsAfter(tenant string, place int64) span {
	return span{recordKey(tenant, min(place, endOfTime-1)+1), recordKey(tenant, endOfTime)}
}

func pairKey(phone digest, account []byte, first int64) []byte {
	return withNumber(append(phone.key(pairPrefix), account[:accountBytes]...), first)
}
