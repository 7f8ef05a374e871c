package config

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/fuseline/fuseline/internal/money"
)

// flatConfig holds a config's resolved values by path, less the empty ones.
type flatConfig map[string]setting

type setting struct {
	text    string
	private bool
	// free is set if the file may give any text, and so a phone number.
	free bool
}

func flatten(c *Config) flatConfig {
	all := flatConfig{}
	all.add("", field{value: reflect.ValueOf(c)})
	return all
}

func (all flatConfig) add(path string, f field) {
	v := reflect.Indirect(f.value)
	switch {
	case v.Type() == reflect.TypeFor[List]():
		all.addList(path, v.Addr().Interface().(*List))
	case isSection(v):
		for _, child := range fieldsOf(v) {
			child.private = child.private || f.private
			all.add(join(path, child.key), child)
		}
	case v.Kind() == reflect.Map:
		for key, value := range v.Seq2() {
			all.add(join(path, fmt.Sprint(key)), field{value: value, private: f.private})
		}
	case v.Kind() == reflect.Slice:
		var items []string
		free := false
		for i := range v.Len() {
			if item := reflect.Indirect(v.Index(i)); isSection(item) {
				all.add(fmt.Sprintf("%s[%d]", path, i), field{value: item, private: f.private})
			} else {
				items, free = append(items, fmt.Sprint(item)), item.Kind() != reflect.Struct
			}
		}
		if items != nil {
			all[path] = setting{text: "[" + strings.Join(items, ", ") + "]", private: f.private, free: free}
		}
	case v.Type() == reflect.TypeFor[money.Amount]() && v.IsZero():
	case v.Kind() == reflect.String:
		if v.Len() > 0 {
			all[path] = setting{text: v.String(), private: f.private || v.Type() == reflect.TypeFor[Secret](), free: true}
		}
	default:
		if text := fmt.Sprint(v); text != "" {
			all[path] = setting{text: text, private: f.private}
		}
	}
}

func isSection(v reflect.Value) bool { return v.CanAddr() && fieldsOf(v) != nil }
