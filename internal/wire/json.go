// Package wire reads and writes the JSON that callers and operators see, so
// that every route treats bad input and errors alike.
package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/fuseline/fuseline/streams"
)

// Marshal is json.Marshal without HTML escaping, so callers' text keeps its bytes.
func Marshal(v any) ([]byte, error) {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(v); err != nil {
		return nil, err
	}
	return buf.Bytes()[:buf.Len()-1], nil
}

// Lenient lets the package that encoding/json/v2 comes from take all that encoding/json
// does, as a tenant's metadata may need, and write it as it was.
var Lenient = jsonv2.JoinOptions(
	jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true), jsontext.PreserveRawStrings(true), jsonv1.FormatDurationAsNano(true),
)

// Relay is Marshal for a value that is mostly json.RawMessage, which it passes on several
// times as fast. It leaves a map unsorted, and omitempty does not drop a zero or a false.
func Relay(v any) ([]byte, error) { return jsonv2.Marshal(v, Lenient) }

// Absent is put in a field before a body is decoded, to tell a missing string from an
// empty one. No JSON string decodes to it.
const Absent = "\xff"

// Unmarshal reads one JSON object into v. An unknown field is an error, since
// a misspelt "feature" would otherwise be judged by the wrong policy. The
// Problem names the field and never repeats a value. A null is as if the field
// were left out, except for the fields in notNull.
func Unmarshal(body []byte, v any, notNull ...string) *streams.Problem {
	if len(body) > streams.MaxRequestBytes {
		return tooLarge()
	}
	body = TrimBody(body)
	if len(body) == 0 || body[0] != '{' {
		return streams.NewProblem(streams.CodeInvalidRequest, "the body must be a JSON object")
	}
	if !utf8.Valid(body) {
		return streams.NewProblem(streams.CodeInvalidRequest, "the body must be UTF-8")
	}
	dec := json.NewDecoder(bytes.NewReader(body))
	dec.DisallowUnknownFields()
	if err := dec.Decode(v); err != nil {
		return explain(err)
	}
	if dec.InputOffset() != int64(len(body)) {
		return streams.NewProblem(streams.CodeInvalidRequest, "the body has more after its JSON object")
	}
	return refuseNull(body, notNull)
}

func refuseNull(body []byte, names []string) *streams.Problem {
	if len(names) == 0 {
		return nil
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(body, &fields) // it has just been read as an object
	for _, name := range names {
		for given, value := range fields {
			if strings.EqualFold(given, name) && string(value) == "null" { // encoding/json ignores case too
				return Invalid(name, "is null; give it a value, or leave it out")
			}
		}
	}
	return nil
}

// TrimBody drops what may surround a body's JSON: a byte order mark, and space.
func TrimBody(body []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\xef\xbb\xbf")))
}

func explain(err error) *streams.Problem {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Invalid(withoutEmbedded(wrong.Field), "must be "+kindName(wrong.Type))
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return streams.NewProblem(streams.CodeInvalidRequest, fmt.Sprintf("the body is not valid JSON at byte %d", syntax.Offset))
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return streams.NewProblem(streams.CodeInvalidRequest, "the body is not valid JSON: it ends too soon")
	}
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		if name := strings.Trim(quoted, `"`); len(name) <= 40 && !strings.ContainsFunc(name, unicode.IsDigit) {
			return Invalid(name, "is not a known field")
		}
		return streams.NewProblem(streams.CodeInvalidRequest, "the body has a field that is not known")
	}
	return streams.NewProblem(streams.CodeInvalidRequest, "the body has a value of the wrong form")
}

// withoutEmbedded drops the Go name of an embedded struct from the front of a field's path.
func withoutEmbedded(path string) string {
	if first, rest, nested := strings.Cut(path, "."); nested && first != strings.ToLower(first) {
		return rest
	}
	return path
}

func kindName(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Struct, reflect.Map, reflect.Pointer:
		return "an object"
	case reflect.Slice:
		return "a list"
	case reflect.Float64:
		return "a number"
	default:
		return "a whole number"
	}
}
