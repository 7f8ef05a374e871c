package config

import "reflect"

// ParseWith is Parse with the environment and the files replaced.
func ParseWith(text string, types []ProviderType, lookupEnv func(string) (string, bool), readFile func(string) ([]byte, error)) (*Config, error) {
	return parse([]byte(text), types, environment{lookupEnv, readFile})
}

// KeysOf gives the type of each key of a section.
func KeysOf(section reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for _, f := range fieldsOf(reflect.New(section).Elem()) {
		keys[f.key] = f.value.Type()
	}
	return keys
}
