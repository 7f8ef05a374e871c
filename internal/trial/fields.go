package trial

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/fuseline/fuseline/internal/carrier"
)

// Real responses have under a hundred fields. These keep a huge one from holding up the command.
const (
	maxFields       = 500
	maxPairedFields = 100
	maxDepth        = 32
	maxReplay       = 10 * time.Second
)

// unfinished ends a list of fields that may lack some.
const unfinished = "(the rest were not examined)"

// unreadFields finds the fields that an adapter does not understand, with no help
// from the adapter. It plays the recorded responses to it again, with nonsense in
// one field at a time. If the report stays the same, the adapter either never
// reads that field or made no more of its value than of the nonsense.
func unreadFields(ctx context.Context, calls []rawExchange, original Report, ask func(context.Context, carrier.Interceptor) Report) (unread []string) {
	ctx, cancel := context.WithTimeout(ctx, maxReplay)
	defer cancel()
	for i, c := range calls {
		if c.isLogin() || !c.whole || slices.ContainsFunc(calls[i+1:], func(later rawExchange) bool { return later.url == c.url }) {
			continue
		}
		read := func(body []byte) Report {
			altered := slices.Clone(calls)
			altered[i].body = body
			return ask(ctx, replay(altered))
		}
		fields := fieldsOf(c.body)
		// Unless the response itself reads the same again, a change shows nothing about a field.
		if len(fields) > 0 && !sameReading(original, read(c.body)) {
			return append(unread, unfinished)
		}
		matters := make([]bool, len(fields))
		markWhatMatters(ctx, c.body, matters, read)
		// One field can stand in for another, as a swap's flag does for its date.
		if len(fields) <= maxPairedFields {
			for n, f := range fields {
				own := matters[n] // that its null matters says nothing of its value
				markWhatMatters(ctx, f.replace(c.body, "null"), matters, read)
				matters[n] = own
			}
		}
		for n, f := range fields {
			if !matters[n] && !slices.Contains(unread, f.path) {
				unread = append(unread, f.path)
			}
		}
		if len(fields) > maxFields || ctx.Err() != nil {
			return append(unread, unfinished)
		}
	}
	return unread
}

// markWhatMatters marks each field of the body whose value changes how it is read.
func markWhatMatters(ctx context.Context, body []byte, matters []bool, read func([]byte) Report) {
	if !slices.Contains(matters, false) {
		return
	}
	usual := read(body)
	for n, f := range fieldsOf(body) {
		matters[n] = matters[n] || ctx.Err() != nil ||
			slices.ContainsFunc(nonsense(f.value), func(value string) bool { return !sameReading(usual, read(f.replace(body, value))) })
	}
}

// sameReading leaves out the explanations, which can name a pause that shrinks as time passes.
func sameReading(a, b Report) bool {
	a.Meaning, b.Meaning = nil, nil
	return reflect.DeepEqual(a, b)
}

// nonsense gives other values of the same type, so that a value of the wrong
// type is not understood either. Numbers go both ways, to cross any threshold.
func nonsense(value json.Token) []string {
	switch v := value.(type) {
	case bool:
		return []string{fmt.Sprint(!v)}
	case json.Number:
		return []string{"-987654", "987654"}
	default:
		return []string{`"?"`}
	}
}

// field is a string, number, boolean or null in a JSON text.
type field struct {
	path       string
	value      json.Token
	start, end int
}

func (f field) replace(text []byte, value string) []byte {
	return slices.Concat(text[:f.start], []byte(value), text[f.end:])
}

// fieldsOf lists the fields in order, and nothing for a text that is not JSON.
func fieldsOf(text []byte) (fields []field) {
	if !json.Valid(text) {
		return nil
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	var walk func(path string, depth int)
	walk = func(path string, depth int) {
		if depth > maxDepth || len(fields) > maxFields {
			_ = tokens.Decode(new(json.RawMessage)) // skips the value
			return
		}
		rest := text[tokens.InputOffset():]
		start := len(text) - len(bytes.TrimLeft(rest, ":, \t\r\n"))
		token, _ := tokens.Token() // the text is valid
		if _, nested := token.(json.Delim); !nested {
			if path != "" {
				fields = append(fields, field{strings.TrimPrefix(path, "."), token, start, int(tokens.InputOffset())})
			}
			return
		}
		for i := 0; tokens.More(); i++ {
			step := fmt.Sprintf("[%d]", i)
			if token == json.Delim('{') {
				key, _ := tokens.Token()
				step = fmt.Sprint(".", key)
			}
			walk(path+step, depth+1)
		}
		_, _ = tokens.Token()
	}
	walk("", 0)
	return fields
}
