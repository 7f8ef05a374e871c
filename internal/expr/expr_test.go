package expr

import (
	"fmt"
	"strings"
	"testing"

	"cel.dev/cel-go/cel"
)

var (
	env  = NewEnv(cel.Variable("v", cel.DynType), cel.Variable("n", cel.IntType))
	flag = Want{Name: "a flag", Types: []*cel.Type{cel.BoolType, cel.NullType}}
	data = map[string]any{"n": 7, "v": map[string]any{
		"text": "private", "int": int64(7), "float": 7.0, "yes": true, "none": nil, "list": []any{"a", "b"}, "nulls": []any{nil},
		"empty": []any{}, "object": map[string]any{"a": int64(1)}, "long": make([]any, 20_000),
	}}
	evaluations = map[string]any{
		`v.text == 'private'`: true, `v.text != 'private'`: false, `v.text == 'other'`: false,
		`v.int == 7`: true, `v.float == 7`: true, `v.int == 7.5`: false, `v.float > n - 1`: true,
		`v.none == null`: true, `null != v.text`: true,
		`'a' in v.list`: true, `'c' in v.list`: false, `'c' in v.empty`: false, `'a' in v.object`: true, `'c' in v.object`: false,
		`v.none in [null, 'a']`: true, `v.text in [null, 'a']`: false,
		`n == 7 ? null : true`: nil, `n == 8 ? null : n == 7 ? false : null`: false, `{7: null, 8: true}[v.int]`: nil,
		`has(v.text)`: true, `has(v.absent)`: false,

		// Standard CEL gives true or false for each of these.
		`v.int == '7'`: ErrType, `v.int != '7'`: ErrType, `v.none == 'a'`: ErrType, `v.none != 'a'`: ErrType, `v.object == 'a'`: ErrType,
		`v.text == true`: ErrType, `v.yes == 1`: ErrType, `v.int in ['7']`: ErrType, `v.none in ['a']`: ErrType, `1 in v.object`: ErrType,
		`'a' in v.nulls`: ErrType, `v.list.exists(x, x == 1)`: ErrType, `has(v.text.absent)`: "the field absent is missing",

		`v.absent == 1`: "the field absent is missing", `v.none.absent`: "the field absent is missing",
		`{'a': true}[v.text]`: errValue, `!v.text`: ErrType, `v.text > 1`: ErrType, `'a' in v.text`: ErrType, `v.list`: ErrType,
		`timestamp(v.text) > timestamp(0)`: errOther,
		`v.long.all(a, a == null)`:         errCost, `v.none in v.long`: errCost,
	}
)

func TestEval(t *testing.T) {
	for source, want := range evaluations {
		program, err := env.Compile(source, flag)
		if err != nil {
			t.Errorf("%s: %v", source, err)
			continue
		}
		got, err := program.Eval(data)
		if err != nil {
			got = err
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("%s gave %v, want %v", source, got, want)
		}
	}
}

func TestAFaultHasItsPlace(t *testing.T) {
	for source, want := range map[string]string{
		`v.a ==`:                        "at column 7 of the expression: Syntax error",
		`v.a && w.b`:                    "at column 8 of the expression: undeclared reference to 'w'",
		"v.a &&\n  n == 'x'":            "at line 2, column 5 of the expression: found no matching overload for '=='",
		`n + 1`:                         "at column 3 of the expression: must give a flag",
		`v.a ? 'yes' : null`:            "at column 7 of the expression: must give a flag",
		`{1: true, 2: 'no'}[n]`:         "at column 14 of the expression: must give a flag",
		`v.a.matches('(')`:              "at column 13 of the expression: invalid matches argument",
		`v.a > duration('soon')`:        "at column 16 of the expression: invalid duration argument",
		strings.Repeat("v.a && ", 1000): "size exceeds limit",
	} {
		if _, err := env.Compile(source, flag); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.40s gave %v, want %s", source, err, want)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for source := range evaluations {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		program, err := env.Compile(source, flag)
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Errorf("a fault of several lines: %v", err)
			}
			return
		}
		if _, err := program.Eval(data); err != nil && strings.Contains(err.Error(), "private") && !strings.Contains(source, "private") {
			t.Errorf("the error quotes the data: %v", err)
		}
	})
}
