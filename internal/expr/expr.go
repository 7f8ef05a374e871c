// Package expr compiles and runs the config's expressions, which are in CEL.
//
// It departs from standard CEL in two ways. Comparing values of different
// types is an error, so that data of an unexpected shape never passes for
// false. And either branch of a condition may be null.
package expr

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"
)

const (
	// costLimit is in CEL's units, of which a field or a comparison costs one.
	costLimit = 10_000
	maxLength = 4096
)

// These errors of [Program.Eval], like all that it makes, quote no data.
var (
	ErrType  = errors.New("a value is null or of another type than expected")
	errCost  = errors.New("it went over the cost limit")
	errValue = errors.New("a value is not one that it lists")
	errOther = errors.New("a value cannot be converted or computed")
)

// Env is the variables and functions that some expressions may use. It is safe
// for concurrent use, as are its programs.
type Env struct{ cel *cel.Env }

// NewEnv adds declarations to CEL's standard ones. It panics if they conflict.
func NewEnv(declarations ...cel.EnvOption) *Env {
	env, err := cel.NewEnv(slices.Concat(strictOperators(), declarations, []cel.EnvOption{
		cel.CrossTypeNumericComparisons(true),
		cel.EnableErrorOnBadPresenceTest(true),
		cel.ParserExpressionSizeLimit(maxLength),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
	})...)
	if err != nil {
		panic(err)
	}
	return &Env{env}
}

// Want is what an expression must give.
type Want struct {
	// Name completes "must give".
	Name  string
	Types []*cel.Type
	// Allows, if set, checks a result that is written out in the expression.
	Allows func(value any) bool
}

// Program is a compiled expression.
type Program struct {
	program cel.Program
	// names are the variables and fields that the expression mentions.
	names map[string]bool
}

// Compile parses and type-checks an expression. Its error is one line, and
// says where in the expression the fault is.
func (e *Env) Compile(source string, want Want) (*Program, error) {
	checked, err := e.check(source, want)
	if err != nil {
		return nil, err
	}
	tree := checked.NativeRep()
	program, err := e.cel.Program(checked, cel.CostLimit(costLimit), strictOperatorCosts())
	if err != nil {
		return nil, err
	}
	p := &Program{program: program, names: map[string]bool{}}
	ast.PreOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch e.Kind() {
		case ast.IdentKind:
			p.names[e.AsIdent()] = true
		case ast.SelectKind:
			p.names["."+e.AsSelect().FieldName()] = true
		default:
		}
	}))
	return p, nil
}

func (e *Env) check(source string, want Want) (*cel.Ast, error) {
	checked, issues := e.cel.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		return nil, faultAt(first.Location, strings.TrimSuffix(first.Message, " (in container '')"))
	}
	tree := checked.NativeRep()
	for _, result := range results(tree.Expr()) {
		if !want.takes(result, tree.GetType(result.ID())) {
			return nil, faultAt(tree.SourceInfo().GetStartLocation(result.ID()), "must give "+want.Name)
		}
	}
	return checked, nil
}

func faultAt(at common.Location, message string) error {
	message = strings.Join(strings.Fields(message), " ")
	switch {
	case at.Line() > 1:
		return fmt.Errorf("at line %d, column %d of the expression: %s", at.Line(), at.Column()+1, message)
	case at.Column() >= 0:
		return fmt.Errorf("at column %d of the expression: %s", at.Column()+1, message)
	default:
		return errors.New(message)
	}
}

// results lists the parts of e that can be its value: the branches of a
// condition and the values of a table. CEL's own check calls a mix of them dyn.
func results(e ast.Expr) (all []ast.Expr) {
	if e.Kind() != ast.CallKind {
		return []ast.Expr{e}
	}
	switch name, args := e.AsCall().FunctionName(), e.AsCall().Args(); {
	case name == operators.Conditional:
		return append(results(args[1]), results(args[2])...)
	case name == dyn:
		return results(args[0])
	case name == operators.Index && args[0].Kind() == ast.MapKind:
		for _, entry := range args[0].AsMap().Entries() {
			all = append(all, results(entry.AsMapEntry().Value())...)
		}
		return all
	default:
		return []ast.Expr{e}
	}
}

func (w Want) takes(result ast.Expr, has *cel.Type) bool {
	if has.Kind() != types.DynKind && !slices.ContainsFunc(w.Types, has.IsExactType) {
		return false
	}
	if result.Kind() != ast.LiteralKind || w.Allows == nil {
		return true
	}
	value, err := native(result.AsLiteral())
	return err == nil && (value == nil || w.Allows(value))
}

// Reads reports whether the expression mentions a variable.
func (p *Program) Reads(variable string) bool { return p.names[variable] }

// Eval gives nil for null, or a bool, int64, float64, string, time.Time or time.Duration.
// Its error is safe to log: it is in our own words, or is one made by [Raise].
func (p *Program) Eval(variables map[string]any) (any, error) {
	value, _, err := p.program.Eval(variables)
	if err != nil {
		return nil, p.explain(err)
	}
	return native(value)
}

func native(value ref.Val) (any, error) {
	if value.Type() == types.NullType {
		return nil, nil
	}
	switch plain := value.Value().(type) {
	case bool, int64, float64, string, time.Time, time.Duration:
		return plain, nil
	default:
		return nil, ErrType
	}
}

type raised struct{ error }

// Raise is what a declared function returns to make Eval fail with err.
func Raise(err error) ref.Val { return types.WrapErr(raised{err}) }

// explain replaces CEL's error, which can quote the data.
func (p *Program) explain(err error) error {
	if own, ok := errors.AsType[raised](err); ok {
		return own.error
	}
	if _, ok := errors.AsType[interpreter.EvalCancelledError](err); ok {
		return errCost
	}
	switch key, missing := strings.CutPrefix(err.Error(), "no such key: "); {
	case missing && p.names["."+key]:
		return fmt.Errorf("the field %s is missing", key)
	case missing:
		return errValue
	case strings.Contains(err.Error(), "no such overload"):
		return ErrType
	default:
		return errOther
	}
}
