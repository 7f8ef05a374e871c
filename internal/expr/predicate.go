package expr

import (
	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"
)

// Predicate is a compiled expression that is true or false, over variables of a
// bounded size. It is far quicker than a [Program], and does not explain its errors.
// Its arithmetic may mix integers with doubles.
type Predicate struct{ program cel.Program }

var wantTruth = Want{Name: "true or false", Types: []*cel.Type{cel.BoolType}}

// CompilePredicate is Compile for a Predicate. It also gives the checked tree.
func (e *Env) CompilePredicate(source string) (*Predicate, *ast.AST, error) {
	checked, err := e.check(source, wantTruth)
	if err != nil {
		return nil, nil, err
	}
	tree := checked.NativeRep()
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize), cel.CustomDecoratorV2(mixNumbers)}
	// Counting the cost takes longer than the work. With no loop, the expression's length bounds that.
	if len(ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.ComprehensionKind))) > 0 {
		options = append(options, cel.CostLimit(costLimit), strictOperatorCosts())
	}
	program, err := e.cel.Program(checked, options...)
	if err != nil {
		return nil, nil, err
	}
	return &Predicate{program}, tree, nil
}

// FaultAt says where in a compiled expression something is wrong.
func FaultAt(tree *ast.AST, e ast.Expr, err error) error {
	return faultAt(tree.SourceInfo().GetStartLocation(e.ID()), err.Error())
}

// Test is not known after any error, or for a value that is neither true nor false.
func (p *Predicate) Test(variables interpreter.Activation) (holds, known bool) {
	value, _, _ := p.program.Eval(variables)
	truth, known := value.(types.Bool)
	return bool(truth), known
}
