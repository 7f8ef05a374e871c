package bus

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/internal/wire"
)

const formatHeader = "Fl-Format"

// ErrNewerFormat marks data that a later release wrote. It is left untouched.
var ErrNewerFormat = errors.New("written by a newer release")

// Format holds the versions of one kind of stored data, and is declared beside
// the type that is stored.
//
// A field that an older release may safely ignore needs no new version. For any
// other change, raise Newest, go on reading the earlier versions, and write the
// new one only in the messages that need it. An older release leaves those
// alone, and still does its share of the rest.
type Format struct {
	// Name says in errors what is stored, such as "order".
	Name string
	// Newest is the highest version that this release reads.
	Newest int

	written int
}

// At gives a format that writes the given version, where f writes 1.
func (f Format) At(version int) Format {
	f.written = version
	return f
}

// Written is the version that f writes.
func (f Format) Written() int { return max(1, f.written) }

// NewMsg makes a message that carries its version.
func (f Format) NewMsg(subject string, data []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{formatHeader: {strconv.Itoa(f.Written())}}}
}

// Encode makes a message of v's JSON. It refuses a version that Decode would.
func (f Format) Encode(subject string, v any) (*nats.Msg, error) {
	if f.Written() > f.Newest {
		return nil, fmt.Errorf("encode %s format %d: this release reads only up to %d", f.Name, f.Written(), f.Newest)
	}
	data, err := wire.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	return f.NewMsg(subject, data), nil
}

// Decode reads what Encode wrote, at any version up to Newest.
func (f Format) Decode(header nats.Header, data []byte, v any) error {
	if _, err := f.Version(header); err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("decode %T: %w", v, err)
	}
	return nil
}

// Version gives a message's version, or an error if this release cannot read it.
func (f Format) Version(header nats.Header) (int, error) {
	version, err := strconv.Atoi(header.Get(formatHeader))
	if err != nil {
		return 0, fmt.Errorf("%s with no format version", f.Name)
	}
	return version, f.Check(version)
}

// Check returns ErrNewerFormat for a version above Newest. It serves data that
// has no headers, and carries its version inside.
func (f Format) Check(version int) error {
	if version > f.Newest {
		return fmt.Errorf("%s format %d: %w", f.Name, version, ErrNewerFormat)
	}
	return nil
}

// Hash turns any parts into one subject token that reveals none of them.
// Stored subjects depend on it, so it can never change.
func Hash(parts ...string) string {
	buf := make([]byte, 0, 256)
	for _, part := range parts {
		buf = strconv.AppendInt(buf, int64(len(part)), 10)
		buf = append(append(buf, ':'), part...)
	}
	sum := sha256.Sum256(buf)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}
