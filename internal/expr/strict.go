package expr

import (
	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

const dyn = "dyn"

// The functions that ==, != and in are in a compiled expression's tree.
const (
	Equals    = "=="
	NotEquals = "!="
	In        = "in "
)

// strictOperators replaces ==, != and in. In standard CEL, line == 'voip' is
// false when line has become a number, an object or null. Here it is an error.
// A comparison with a null that is written out keeps its usual meaning.
func strictOperators() []cel.EnvOption {
	t := cel.TypeParamType("T")
	return []cel.EnvOption{
		cel.Macros(
			replace(operators.Equals, Equals), replace(operators.NotEquals, NotEquals), replace(operators.In, In),
			cel.GlobalMacro(operators.Conditional, 3, nullableBranches),
		),
		cel.Function(Equals, cel.Overload("strict_equals", []*cel.Type{t, t}, cel.BoolType, cel.BinaryBinding(equal))),
		cel.Function(NotEquals, cel.Overload("strict_differs", []*cel.Type{t, t}, cel.BoolType, cel.BinaryBinding(differ))),
		cel.Function(In, cel.Overload("strict_in", []*cel.Type{t, cel.DynType}, cel.BoolType, cel.BinaryBinding(contains))),
	}
}

// strictOperatorCosts charges for the size of what is compared, as CEL's own operators do.
func strictOperatorCosts() cel.ProgramOption {
	per := func(items uint64) cost.FunctionTracker {
		return func(args []ref.Val, _ ref.Val) *uint64 {
			charge := uint64(1)
			if sized, ok := args[1].(traits.Sizer); ok {
				size, _ := sized.Size().(types.Int)
				charge += uint64(size) / items
			}
			return &charge
		}
	}
	return cel.CostTrackerOptions(
		cost.OverloadTracker("strict_equals", per(10)), cost.OverloadTracker("strict_differs", per(10)), cost.OverloadTracker("strict_in", per(1)),
	)
}

func isNull(e ast.Expr) bool {
	return e.Kind() == ast.LiteralKind && e.AsLiteral().Type() == types.NullType
}

func replace(operator, function string) cel.Macro {
	return cel.GlobalMacro(operator, 2, func(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
		if isNull(args[0]) || isNull(args[1]) {
			return nil, nil
		}
		return f.NewCall(function, args...), nil
	})
}

// nullableBranches lets `known ? true : null` through the type check.
func nullableBranches(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	loosen := func(branch ast.Expr) ast.Expr {
		if isNull(branch) {
			return f.NewCall(dyn, branch)
		}
		return branch
	}
	return f.NewCall(operators.Conditional, args[0], loosen(args[1]), loosen(args[2])), nil
}

// kind is a value's type, with all numbers alike, since JSON has only one kind.
func kind(v ref.Val) string {
	if t := v.Type(); t != types.IntType && t != types.UintType {
		return t.TypeName()
	}
	return types.DoubleType.TypeName()
}

func equal(a, b ref.Val) ref.Val {
	if kind(a) != kind(b) {
		return Raise(ErrType)
	}
	return types.Equal(a, b)
}

func differ(a, b ref.Val) ref.Val {
	same := equal(a, b)
	if known, ok := same.(types.Bool); ok {
		return !known
	}
	return same
}

// contains looks among a list's items or a map's keys. It says no only if those
// are of the value's type, apart from any nulls beside them.
func contains(value, collection ref.Val) ref.Val {
	iterable, ok := collection.(traits.Iterable)
	if !ok {
		return Raise(ErrType)
	}
	var alike, unlike, nulls bool
	for items := iterable.Iterator(); items.HasNext() == types.True; {
		switch item := items.Next(); {
		case equal(value, item) == types.True:
			return types.True
		case kind(value) == kind(item):
			alike = true
		case item.Type() == types.NullType:
			nulls = true
		default:
			unlike = true
		}
	}
	if unlike || nulls && !alike {
		return Raise(ErrType)
	}
	return types.False
}
