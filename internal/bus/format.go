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

// Format is the version of what this release stores. Adding a field keeps it;
// changing a field's meaning raises it, and the old form must still be read.
const Format = 1

const formatHeader = "Fl-Format"

// ErrNewerFormat marks data that a later release wrote. It is left untouched.
var ErrNewerFormat = errors.New("written by a newer release")

// NewMsg makes a message that carries the format version.
func NewMsg(subject string, data []byte) *nats.Msg {
	return &nats.Msg{Subject: subject, Data: data, Header: nats.Header{formatHeader: {strconv.Itoa(Format)}}}
}

// Encode makes a message of v's JSON.
func Encode(subject string, v any) (*nats.Msg, error) {
	data, err := wire.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("encode %T: %w", v, err)
	}
	return NewMsg(subject, data), nil
}

// CheckFormat refuses a message that this release cannot read.
func CheckFormat(header nats.Header) error {
	return checkFormat(header.Get(formatHeader))
}

func checkFormat(text string) error {
	format, err := strconv.Atoi(text)
	if err != nil {
		return errors.New("no format version")
	}
	if format > Format {
		return fmt.Errorf("format %d: %w", format, ErrNewerFormat)
	}
	return nil
}

// Decode reads what Encode wrote.
func Decode(header nats.Header, data []byte, v any) error {
	if err := CheckFormat(header); err != nil {
		return err
	}
	if err := json.Unmarshal(data, v); err != nil {
		return fmt.Errorf("decode %T: %w", v, err)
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
