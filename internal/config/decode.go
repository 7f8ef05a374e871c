package config

import (
	"bytes"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/lanes"
)

// Aliases may give a file aliasBudget values beyond one for each of its bytes, and
// aliasTextBudget bytes of text beyond its size.
const (
	aliasBudget     = 100_000
	aliasTextBudget = 4 << 20
)

// decoder lays YAML over Go values that already hold their defaults. Unlike
// the YAML package's own, it goes on after a fault, remembers where each
// setting came from, and never puts a secret in a message. Scalars are read
// by the type that they are for, so the country NO is not a boolean.
type decoder struct {
	*report
	environment
	config *Config
	source []byte
	lines  [][]byte // of source, once they are needed
	// budget is the values that may still be read, and is negative once either budget is spent.
	budget, textBudget int
	// expanded is what each ${VAR} so far stood for, in settings that may hold a secret.
	expanded []Secret
}

// defaulter is a section that has defaults. The sections before it in the
// config are already decoded.
type defaulter interface{ setDefaults(*Config) }

// field is a setting within a section.
type field struct {
	key     string
	value   reflect.Value
	private bool // its value is kept out of Changes
}

// mayHoldSecret is false for a plain setting of the section, such as a weight or a package.
func (f field) mayHoldSecret(section reflect.Value) bool {
	kind := f.value.Kind()
	return f.private || section.Type() == reflect.TypeFor[Credentials]() || kind == reflect.Struct || kind == reflect.Map
}

// fieldsOf lists the settings of a section, or nothing if v is not one.
func fieldsOf(v reflect.Value) (fields []field) {
	switch section := v.Addr().Interface().(type) {
	case *fusion.Policy:
		of := func(key string, pointer any) field { return field{key: key, value: reflect.ValueOf(pointer).Elem()} }
		return []field{
			of("posture", &section.Posture), of("on_no_coverage", &section.OnNoCoverage),
			of("veto", &section.Veto), of("require", &section.Require), of("require_all", &section.RequireAll),
			of("penalties", &section.Penalties), of("min_providers", &section.MinProviders),
		}
	case *[lanes.Classes]int:
		for class := lanes.P1; class < lanes.Classes; class++ {
			fields = append(fields, field{key: class.String(), value: v.Index(int(class))})
		}
		return fields
	}
	if v.Kind() != reflect.Struct {
		return nil
	}
	for declared, value := range v.Fields() {
		switch key, option, _ := strings.Cut(declared.Tag.Get("yaml"), ","); {
		case option == "inline":
			fields = append(fields, fieldsOf(value)...)
		case key != "":
			fields = append(fields, field{key, value, option == "private"})
		}
	}
	return fields
}

// decode reads n into v. A nil n leaves v with its defaults.
func (d *decoder) decode(n *yaml.Node, v reflect.Value, at *place) {
	if n = d.follow(n); d.budget < 0 {
		return
	}
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	d.places[v.Addr().Interface()] = at
	if n != nil && (!strings.HasPrefix(n.ShortTag(), "!!") || strings.HasSuffix(at.path, "].when") && d.startsWithBang(n)) {
		d.faultAt(at, "put quotes around a value that starts with !")
		n = nil
	}
	if fields := fieldsOf(v); fields != nil {
		earlier := len(d.expanded)
		d.section(n, v, fields, at)
		if provider, ok := v.Addr().Interface().(*Provider); ok {
			provider.Variables = append([]Secret(nil), d.expanded[earlier:]...)
		}
		if list, ok := v.Addr().Interface().(*List); ok {
			d.readList(list)
		}
		return
	}
	switch {
	case n == nil:
	case v.Type() == reflect.TypeFor[JSON]():
		v.SetString(d.jsonDocument(n, at))
	case v.Type() == reflect.TypeFor[Optional]():
		d.optional(n, v.Addr().Interface().(*Optional), at)
	case v.Kind() == reflect.Map:
		d.mapping(n, v, at)
	case v.Kind() == reflect.Slice:
		d.list(n, v, at)
	case v.Type() == reflect.TypeFor[fusion.Facts]():
		var facts []fusion.Facts
		d.list(n, reflect.ValueOf(&facts).Elem(), at)
		v.SetZero()
		for _, fact := range facts {
			v.SetUint(v.Uint() | uint64(fact))
		}
	default:
		d.scalar(n, v, at)
	}
}

// startsWithBang finds a "!" and a space before a value. YAML takes that for an empty
// tag and drops it, which would turn a rule into its opposite.
func (d *decoder) startsWithBang(n *yaml.Node) bool {
	if d.lines == nil {
		d.lines = bytes.Split(d.source, []byte("\n"))
	}
	if n.Line < 1 || n.Line > len(d.lines) || n.Column < 1 {
		return false
	}
	line := bytes.Runes(d.lines[n.Line-1])
	return n.Column <= len(line) && line[n.Column-1] == '!'
}

// follow resolves an alias, and charges the value to the budgets. Once they are
// spent it gives an empty value, so that nobody works on a long one again.
func (d *decoder) follow(n *yaml.Node) *yaml.Node {
	if n == nil {
		return nil
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	d.budget--
	if d.textBudget -= len(n.Value); d.budget < 0 || d.textBudget < 0 {
		d.budget = -1
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str"}
	}
	return n
}

func isNull(n *yaml.Node) bool {
	return n == nil || n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null"
}

// expect reports whether n is a collection of this kind with something to read.
func (d *decoder) expect(n *yaml.Node, kind yaml.Kind, at *place, otherwise string) bool {
	if isNull(n) {
		return false
	}
	if n.Kind != kind {
		d.faultAt(at, "%s", otherwise)
		return false
	}
	at.set = true
	return true
}

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping's entries, then those it merges in with "<<".
func (d *decoder) pairs(n *yaml.Node, at *place) (pairs []pair) {
	if !d.expect(n, yaml.MappingNode, at, "must be a mapping of keys to values") {
		return nil
	}
	seen := map[string]*yaml.Node{}
	for queue := []*yaml.Node{n}; len(queue) > 0 && d.budget >= 0; queue = queue[1:] {
		switch source := d.follow(queue[0]); source.Kind {
		case yaml.SequenceNode:
			queue = append(queue, source.Content...)
			d.budget -= len(source.Content)
		case yaml.MappingNode:
			for kv := range slices.Chunk(source.Content, 2) {
				switch key := d.follow(kv[0]); {
				case key.ShortTag() == "!!merge":
					queue = append(queue, kv[1])
				case seen[key.Value] == nil:
					seen[key.Value] = key
					pairs = append(pairs, pair{key, kv[1]})
				case source == n:
					d.faultAt(placeOfKey(at, pair{key, kv[1]}), "is given twice; see line %d", seen[key.Value].Line)
				}
			}
		default:
			d.faultAt(at, "<< takes a mapping, or a list of them")
		}
	}
	return pairs
}

var keyLike = regexp.MustCompile(`^[\w-]{1,64}$`)

// placeOfKey leaves out a key that may be a stray piece of a secret: in
// braces, "secret:abc" and "secret: a,bc" both make keys with no value.
func placeOfKey(section *place, p pair) *place {
	at := section.child(p.key.Value)
	at.line = p.key.Line
	if !keyLike.MatchString(p.key.Value) || isNull(p.value) {
		at.path = section.path
	}
	return at
}

func (d *decoder) section(n *yaml.Node, v reflect.Value, fields []field, at *place) {
	if section, ok := v.Addr().Interface().(defaulter); ok {
		section.setDefaults(d.config)
	}
	pairs := d.pairs(n, at)
	take := func(key string) (*yaml.Node, *place) {
		child := at.child(key)
		i := slices.IndexFunc(pairs, func(p pair) bool { return p.key.Value == key })
		if i < 0 {
			return nil, child
		}
		found := pairs[i]
		pairs, child.line, child.named = slices.Delete(pairs, i, i+1), found.key.Line, true
		return found.value, child
	}
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
		value, child := take(f.key)
		earlier := len(d.expanded)
		d.decode(value, f.value, child)
		if !f.mayHoldSecret(v) {
			d.expanded = d.expanded[:earlier]
		}
		if secret, ok := f.value.Addr().Interface().(*Secret); ok {
			switch path, fileKey := take(f.key + "_file"); {
			case path == nil:
			case value != nil:
				d.faultAt(fileKey, "give %s or %[1]s_file, not both", f.key)
			default:
				d.secretFile(d.follow(path), secret, fileKey)
			}
		}
	}
	for _, unknown := range pairs {
		d.faultAt(placeOfKey(at, unknown), "unknown key; the keys here are %s", strings.Join(keys, ", "))
	}
}

// mapping adds to what the map inherited, key by key.
func (d *decoder) mapping(n *yaml.Node, v reflect.Value, at *place) {
	pairs := d.pairs(n, at)
	if v.IsNil() {
		v.Set(reflect.MakeMap(v.Type()))
	}
	// The default feature comes first, since the others start from it.
	if i := slices.IndexFunc(pairs, func(p pair) bool { return p.key.Value == DefaultFeature }); i > 0 {
		pairs[0], pairs[i] = pairs[i], pairs[0]
	}
	for _, p := range pairs {
		child := at.child(p.key.Value)
		child.line = p.key.Line
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		if !keyLike.MatchString(p.key.Value) {
			child.path = at.child(fmt.Sprintf("%.64q", p.key.Value)).path
		}
		if err := setScalar(key, p.key.Value); err != nil {
			d.faultAt(child, "%v", err)
			continue
		}
		d.places[entry{v.Addr().Interface(), p.key.Value}] = child
		d.decode(p.value, value, child)
		v.SetMapIndex(key, value)
	}
}

// list replaces what was inherited.
func (d *decoder) list(n *yaml.Node, v reflect.Value, at *place) {
	v.SetZero()
	if !d.expect(n, yaml.SequenceNode, at, "must be a list, as in [a, b]") {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(n.Content), len(n.Content)))
	for i, item := range n.Content {
		child := at.child(fmt.Sprintf("[%d]", i))
		child.line = item.Line
		if v.Type().Elem() == reflect.TypeFor[fusion.Facts]() { // one fact, not a list of them
			d.scalar(d.follow(item), v.Index(i), child)
		} else {
			d.decode(item, v.Index(i), child)
		}
	}
}
