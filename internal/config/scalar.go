package config

import (
	"errors"
	"io/fs"
	"net/netip"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/money"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/lanes"
)

const (
	// maxNumber is far beyond any use, and keeps later arithmetic from overflowing.
	maxNumber = 1e12
	day       = 24 * time.Hour
)

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, at *place) {
	text, ok := d.text(n, at)
	if !ok {
		return
	}
	if v.Type() != reflect.TypeFor[Secret]() && wordLike.MatchString(n.Value) {
		at.text = n.Value
	}
	if err := setScalar(v, text); err != nil {
		d.rejectAt(at, err.Error())
	}
}

var variable = regexp.MustCompile(`\$\$\{|\$\{(?:[A-Za-z_]\w*\})?`)

// otherVariable matches a variable as shells, Kubernetes, Windows and templates write it.
var otherVariable = regexp.MustCompile(`^\$[a-z]+(_[a-z\d]+)+$|(^|[\s/:=@])(\$[A-Z][A-Z\d_]+|\$\(\w+\)|\$env:\w+|%[A-Z][A-Z\d_]{2,}%|\{\{ ?[\w.]+ ?\}\})($|[\s/:@&])`)

// text returns a scalar with each ${VAR} expanded. What a variable holds is
// never read as YAML, nor expanded again.
func (d *decoder) text(n *yaml.Node, at *place) (text string, ok bool) {
	at.set = true
	if isNull(n) {
		d.faultAt(at, "has no value")
	} else if n.Kind != yaml.ScalarNode {
		d.faultAt(at, "must be a single value, not a list or a mapping")
	}
	if otherVariable.MatchString(n.Value) {
		// The name is left out, since the value may be a real secret after all.
		d.warnAt(at, "this looks like a variable, but is taken as it stands; ${NAME} was probably meant")
	}
	var problems []string
	text = variable.ReplaceAllStringFunc(n.Value, func(match string) string {
		switch match {
		case "$${":
			return "${"
		case "${":
			problems = append(problems, "write a variable as ${NAME}, or $${ for those two characters")
			return ""
		}
		name := match[2 : len(match)-1]
		value, set := d.lookupEnv(name)
		if !set {
			problems = append(problems, "the environment variable "+name+" is not set")
		}
		d.expanded = append(d.expanded, Secret(value))
		return value
	})
	if problems != nil {
		d.faultAt(at, "%s", strings.Join(problems, "; "))
	}
	return text, !at.broken
}

// pathLike tells a file's name from a secret that was put under a _file key.
var pathLike = regexp.MustCompile(`^(\.{0,2}/[\w.-]+/[\w./-]+|[\w./-]+\.[a-z]{2,6})$`)

func (d *decoder) secretFile(n *yaml.Node, secret *Secret, at *place) {
	d.places[secret] = at
	path, ok := d.text(n, at)
	if !ok {
		return
	}
	content, err := d.readFile(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		if !pathLike.MatchString(path) {
			path = "the file"
		}
		d.faultAt(at, "cannot read %s: %v", path, err)
	}
	// Notepad and PowerShell start a file with a byte order mark, which is no part of the secret.
	if decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content); err == nil {
		content = decoded
	}
	*secret = Secret(strings.TrimRight(string(content), "\r\n"))
}

// setScalar parses text as v's type. Its errors do not repeat the text.
func setScalar(v reflect.Value, text string) (err error) {
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		*target, err = when.Duration(text)
	case *netip.Prefix:
		*target, err = parsePrefix(text)
	case *fusion.Facts:
		*target, err = fusion.ParseFact(text)
	case *lanes.Class:
		*target, err = lanes.ParseClass(text)
	case *money.Amount:
		*target, err = parseAmount(text)
	case *bool:
		if *target = strings.EqualFold(text, "true"); !*target && !strings.EqualFold(text, "false") {
			return errors.New("must be true or false")
		}
	case *float64:
		*target, err = parseNumber(text)
	case *int, *int64:
		var number float64
		if number, err = parseNumber(text); err == nil && number != float64(int64(number)) {
			return errors.New("must be a whole number")
		}
		v.SetInt(int64(number))
	default:
		v.SetString(text)
	}
	return err
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	switch {
	case err == nil && number >= 0 && number <= maxNumber:
		return number, nil
	case number < 0:
		return 0, errors.New("must not be negative")
	case number > maxNumber:
		return 0, errors.New("is too large")
	default:
		return 0, errors.New("must be a number")
	}
}

func parsePrefix(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		address = address.Unmap()
		return netip.PrefixFrom(address, address.BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, errors.New("must be an IP address or a range such as 10.0.0.0/8")
	}
	return prefix.Masked(), nil
}
