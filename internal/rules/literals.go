package rules

import (
	"errors"
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"

	"github.com/fuseline/fuseline/internal/expr"
)

// Literal is a text that a rule compares a variable with. If the variable never has
// that value, as in country == 'UK', the rule compiles and then catches nothing.
type Literal struct {
	// Variable is VarCountry, VarCarrier or VarLineType.
	Variable, Text string

	tree *ast.AST
	at   ast.Expr
}

// Fault puts the literal's place in the expression before a message.
func (l Literal) Fault(message string) error { return expr.FaultAt(l.tree, l.at, errors.New(message)) }

// literalsBeside finds those on the other side of ==, != or in.
func literalsBeside(tree *ast.AST, variable ast.NavigableExpr) (literals []Literal) {
	parent, ok := variable.Parent()
	if !ok || !slices.Contains([]string{VarCountry, VarCarrier, VarLineType}, variable.AsIdent()) ||
		!slices.Contains([]string{expr.Equals, expr.NotEquals, expr.In}, parent.AsCall().FunctionName()) {
		return nil
	}
	for _, side := range parent.AsCall().Args() {
		for _, e := range slices.Concat([]ast.Expr{side}, side.AsList().Elements()) {
			if text, ok := e.AsLiteral().(types.String); ok {
				literals = append(literals, Literal{variable.AsIdent(), string(text), tree, e})
			}
		}
	}
	return literals
}
