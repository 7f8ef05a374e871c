package carrier

import (
	"encoding/json"
	"strings"
)

// Flag is a JSON boolean that may be absent, so that silence never reads as
// false. It also takes "true" and "false" in quotes.
type Flag uint8

// The values of a Flag.
const (
	Unstated Flag = iota
	False
	True
)

// UnmarshalJSON leaves the flag unstated for any value that it does not know.
func (f *Flag) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case `true`, `"true"`:
		*f = True
	case `false`, `"false"`:
		*f = False
	default:
		*f = Unstated
	}
	return nil
}

// Not swaps true and false.
func (f Flag) Not() Flag {
	return [...]Flag{Unstated: Unstated, False: True, True: False}[f]
}

// Text is any JSON value as text, since vendors send the same code now as a
// number and now as a string. Null is empty.
type Text string

// UnmarshalJSON implements json.Unmarshaler.
func (t *Text) UnmarshalJSON(data []byte) error {
	switch raw := string(data); {
	case raw == "null":
		*t = ""
	case raw[0] != '"':
		*t = Text(raw)
	case strings.Contains(raw, `\`):
		return json.Unmarshal(data, (*string)(t))
	default:
		*t = Text(raw[1 : len(raw)-1])
	}
	return nil
}

// Lower folds the case of an enumerated value.
func (t Text) Lower() string { return strings.ToLower(string(t)) }

// Upper folds the case of an enumerated value.
func (t Text) Upper() string { return strings.ToUpper(string(t)) }

// Network is the text if it is an MCC followed by an MNC, and otherwise empty.
func (t Text) Network() string {
	if (len(t) == 5 || len(t) == 6) && t.digits() {
		return string(t)
	}
	return ""
}

// Code is the text if it is a number too short to be a phone number, and
// otherwise "unknown". It makes an unlisted error code safe for a Detail.
func (t Text) Code() string {
	if t != "" && len(t) <= 5 && t.digits() {
		return string(t)
	}
	return "unknown"
}

func (t Text) digits() bool {
	return !strings.ContainsFunc(string(t), func(r rune) bool { return r < '0' || r > '9' })
}
