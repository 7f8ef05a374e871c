package generic

import (
	"bytes"
	"encoding/json"
)

// parseBody reads a JSON object or list for the expressions. Unlike
// json.Unmarshal, it keeps whole numbers as integers, and refuses an object
// that gives a field twice, where the last value would hide the first.
func parseBody(text []byte) (body any, ok bool) {
	text = bytes.TrimSpace(text)
	if !json.Valid(text) || text[0] != '{' && text[0] != '[' {
		return nil, false
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	return parseValue(tokens)
}

// parseValue relies on the text being valid, which also bounds its depth.
func parseValue(tokens *json.Decoder) (value any, ok bool) {
	token, err := tokens.Token()
	if number, isNumber := token.(json.Number); isNumber {
		return parseNumber(number)
	}
	switch token {
	case json.Delim('['):
		list := []any{}
		for tokens.More() {
			item, ok := parseValue(tokens)
			if !ok {
				return nil, false
			}
			list = append(list, item)
		}
		_, err = tokens.Token()
		return list, err == nil
	case json.Delim('{'):
		object := map[string]any{}
		for tokens.More() {
			token, _ := tokens.Token()
			key, _ := token.(string)
			if _, repeated := object[key]; repeated {
				return nil, false
			}
			if object[key], ok = parseValue(tokens); !ok {
				return nil, false
			}
		}
		_, err = tokens.Token()
		return object, err == nil
	default:
		return token, err == nil
	}
}

func parseNumber(number json.Number) (value any, ok bool) {
	if whole, err := number.Int64(); err == nil {
		return whole, true
	}
	fraction, err := number.Float64()
	return fraction, err == nil
}
