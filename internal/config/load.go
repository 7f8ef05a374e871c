package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

const maxFileBytes = 16 << 20

// Load reads the file at path, whose providers may be of the given types. If
// the file is readable but wrong, the error is an [*Error].
func Load(path string, types []ProviderType) (*Config, error) {
	text, err := readFile(path)
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	c, err := Parse(text, filepath.Dir(path), types)
	if wrong, ok := errors.AsType[*Error](err); ok {
		wrong.File = path
	}
	return c, err
}

// Parse is Load for a config's text, whose relative _file paths start at dir.
// Its error is an [*Error].
func Parse(text []byte, dir string, types []ProviderType) (*Config, error) {
	return parse(text, types, environment{os.LookupEnv, func(path string) ([]byte, error) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(dir, path)
		}
		return readFile(path)
	}})
}

// environment gives the variables and the files that a config can refer to.
type environment struct {
	lookupEnv func(name string) (string, bool)
	readFile  func(path string) ([]byte, error)
}

func parse(text []byte, types []ProviderType, env environment) (*Config, error) {
	root, fault := parseYAML(text)
	if fault != nil {
		return nil, &Error{Faults: []Fault{blameSpace(text, *fault)}}
	}
	c, r := &Config{}, &report{places: map[any]*place{}}
	d := decoder{report: r, environment: env, config: c, source: text, budget: len(text) + aliasBudget, textBudget: len(text) + aliasTextBudget}
	d.decode(root, reflect.ValueOf(c).Elem(), &place{line: 1})
	if d.budget < 0 {
		return nil, &Error{Faults: []Fault{{Line: 1, Message: "the aliases expand too far, or refer to themselves"}}}
	}
	byName := providerTypes{}
	for _, t := range types {
		byName[t.Name] = t
	}
	c.resolve(r, byName)
	if len(r.faults) > 0 {
		nameSpaces(text, r.faults)
		return nil, &Error{Faults: byLine(r.faults)}
	}
	for _, warning := range byLine(r.warnings) {
		c.Warnings = append(c.Warnings, warning.String())
	}
	c.resolveSees(byName)
	c.Hash = hash(c)
	return c, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	text, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the file is over %d MiB", maxFileBytes>>20)
	}
	return text, err
}

// parseYAML returns the only document in text, or nil if there is none.
func parseYAML(text []byte) (*yaml.Node, *Fault) {
	documents := yaml.NewDecoder(bytes.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := documents.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxFault(text, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, &Fault{Line: document.Line, Message: "a second YAML document starts here; the config is one document"}
		default:
			root = document.Content[0]
		}
	}
}

var (
	syntaxError     = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)
	unknownAnchor   = regexp.MustCompile(`unknown anchor '(.*)' referenced`)
	codeFence       = regexp.MustCompile("(?m)^```")
	bareVarInBraces = regexp.MustCompile(`(?m)^[^#\n]*[{\[][^#\n]*[:,] +\$\{`)
)

func syntaxFault(text []byte, err error) *Fault {
	lineAt := func(offset int) int { return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n")) }
	// The parser's own message would quote a secret that starts with a star.
	if anchor := unknownAnchor.FindStringSubmatch(err.Error()); anchor != nil {
		return &Fault{
			Line:    lineAt(bytes.Index(text, []byte("*"+anchor[1]))),
			Message: "this alias has no anchor; put quotes around a value that starts with *",
		}
	}
	if at := codeFence.FindIndex(text); at != nil {
		return &Fault{Line: lineAt(at[0]), Message: "this line is a Markdown code fence, not YAML; remove it and its partner"}
	}
	parts := syntaxError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	fault := &Fault{Line: max(line, 1), Message: "not valid YAML: " + parts[2]}
	if at := bareVarInBraces.FindIndex(text); at != nil {
		fault.Message += fmt.Sprintf(` (line %d: inside braces or brackets, write "${VAR}" in quotes)`, lineAt(at[0]))
	}
	return fault
}
