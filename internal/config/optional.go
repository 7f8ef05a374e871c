package config

import (
	"reflect"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Optional is a number that stands in for another setting's, unless it is left out or null.
type Optional struct {
	Value float64
	Set   bool
}

// Or gives the number, or otherwise if there is none.
func (o Optional) Or(otherwise float64) float64 {
	if o.Set {
		return o.Value
	}
	return otherwise
}

// String is empty if there is no number, which keeps the key out of the config's hash.
func (o Optional) String() string {
	if !o.Set {
		return ""
	}
	return strconv.FormatFloat(o.Value, 'g', -1, 64)
}

func (d *decoder) optional(n *yaml.Node, o *Optional, at *place) {
	if *o = (Optional{Set: !isNull(n)}); o.Set {
		d.scalar(n, reflect.ValueOf(&o.Value).Elem(), at)
	}
}
