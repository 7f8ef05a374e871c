package config

import (
	"encoding/json"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fuseline/fuseline/fusion"
)

// Request is how to ask a vendor that the config describes. Its path, headers
// and body have placeholders. They may also have a secret written into them,
// so they are kept out of Changes.
type Request struct {
	Method  string `yaml:"method"`
	Target  `yaml:",inline"`
	Auth    string            `yaml:"auth"`
	Headers map[string]Secret `yaml:"headers"`
	// WithLastVerified replaces the path, the body or both when the caller says
	// when the number was last verified.
	WithLastVerified Target `yaml:"with_last_verified"`
}

// Target is the part of a Request that says what is asked for.
type Target struct {
	Path string `yaml:"path,private"`
	Body JSON   `yaml:"body,private"`
}

// Response is how to read that vendor's answer. Each setting is an expression in CEL.
type Response struct {
	Class     string `yaml:"class"`
	SwappedAt string `yaml:"swapped_at"`
	// SwapPeriod may also be a plain duration.
	SwapPeriod string                  `yaml:"swap_period"`
	Facts      map[fusion.Facts]string `yaml:"facts"`
	Carrier    string                  `yaml:"carrier"`
	LineType   string                  `yaml:"line_type"`
}

// Sees returns the facts that the response has an expression for.
func (r *Response) Sees() (facts fusion.Facts) {
	for fact := range r.Facts {
		facts |= fact
	}
	if r.SwappedAt != "" {
		facts |= fusion.SIMSwap
	}
	return facts
}

// Entry names the setting under a key of the map that owner points to.
func (Checker) Entry(owner any, key string) any { return entry{owner, key} }

func (kind ProviderType) checkDescription(r *report, p *Provider) {
	if kind.CheckDescription != nil {
		kind.CheckDescription(Checker{r}, p)
		return
	}
	for _, section := range []any{&p.Request, &p.Response} {
		if r.isSet(section) {
			r.fault(section, "is not used by the type %s", p.Type)
		}
	}
}

// JSON is a mapping or a list that the file gives in YAML, as compact JSON.
type JSON string

// maxJSONDepth stops an alias that refers to itself.
const maxJSONDepth = 32

func (d *decoder) jsonDocument(n *yaml.Node, at *place) string {
	at.set = true
	if n.Kind != yaml.MappingNode && n.Kind != yaml.SequenceNode {
		d.faultAt(at, "must be a mapping or a list, which is sent as JSON")
		return ""
	}
	return d.jsonValue(n, at, 0)
}

func (d *decoder) jsonValue(n *yaml.Node, at *place, depth int) string {
	var items []string
	switch n = d.follow(n); {
	case d.budget < 0:
		return ""
	case depth > maxJSONDepth:
		d.faultAt(at, "is nested more than %d deep", maxJSONDepth)
		return ""
	case n.Kind == yaml.MappingNode:
		for _, p := range d.pairs(n, at) {
			child := placeOfKey(at, p)
			switch {
			case p.key.Kind != yaml.ScalarNode || strings.ContainsAny(p.key.Value, "{}"):
				d.faultAt(child, "a key must be plain text, with no placeholder or variable")
			case isNull(p.value) && p.value.Value == "":
				// YAML reads a bare {e164} as a mapping with one such key.
				d.faultAt(child, `has no value; put quotes around a placeholder, as in "{e164}", or write null`)
			}
			items = append(items, jsonString(p.key.Value)+":"+d.jsonValue(p.value, child, depth+1))
		}
		return "{" + strings.Join(items, ",") + "}"
	case n.Kind == yaml.SequenceNode:
		for i, item := range n.Content {
			child := at.child(fmt.Sprintf("[%d]", i))
			child.line = item.Line
			items = append(items, d.jsonValue(item, child, depth+1))
		}
		return "[" + strings.Join(items, ",") + "]"
	default:
		return d.jsonScalar(n, at)
	}
}

func (d *decoder) jsonScalar(n *yaml.Node, at *place) string {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		return "null"
	case tag == "!!bool" || tag == "!!int" || tag == "!!float":
		if text := strings.ToLower(n.Value); json.Valid([]byte(text)) {
			return text
		}
		d.faultAt(at, "is not a number as JSON writes one; put quotes around it to send it as text")
	case !strings.HasPrefix(tag, "!!"):
		d.faultAt(at, "put quotes around a value that starts with !")
	}
	text, _ := d.text(n, at)
	return jsonString(text)
}

func jsonString(text string) string {
	quoted, _ := json.Marshal(text) // strings always encode
	return string(quoted)
}
