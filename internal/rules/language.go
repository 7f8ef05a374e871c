package rules

import (
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/expr"
	"github.com/fuseline/fuseline/internal/when"
)

// The variables that have a fixed set of values.
const (
	VarCountry  = "country"
	VarCarrier  = "carrier"
	VarLineType = "line_type"
)

// What else a rule can read.
const (
	varMetadata      = "metadata"
	varAccount       = "account"
	varScore         = "score"
	varReportedFraud = "reported_fraud"
	factPrefix       = "facts."

	funcSwappedWithin  = "swapped_within"
	funcListed         = "listed"
	funcChecksWithin   = "checks_within"
	funcAccountsWithin = "accounts_within"

	// varCheck is the first argument that macros give those functions. No rule can spell it.
	varCheck = "@check"
)

// factVariables has a variable for each fact, so that a misspelt one does not compile.
var factVariables = func() map[string]fusion.Facts {
	byName := map[string]fusion.Facts{}
	for fact := range (^fusion.Facts(0)).Each() {
		byName[factPrefix+fact.String()] = fact
	}
	return byName
}()

var env = sync.OnceValue(func() *expr.Env {
	declarations := []cel.EnvOption{
		cel.Variable(varMetadata, cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable(varAccount, cel.StringType), cel.Variable(VarCountry, cel.StringType),
		cel.Variable(VarCarrier, cel.StringType), cel.Variable(VarLineType, cel.StringType),
		cel.Variable(varScore, cel.DoubleType), cel.Variable(varReportedFraud, cel.BoolType),
		cel.Variable(varCheck, checkType),

		function(funcSwappedWithin, cel.IntType, cel.BoolType, (*check).swappedWithin),
		function(funcChecksWithin, cel.IntType, cel.IntType, (*check).checksWithin),
		function(funcAccountsWithin, cel.IntType, cel.IntType, (*check).accountsWithin),
		function(funcListed, cel.StringType, cel.BoolType, (*check).listed),
		cel.Macros(takesWindow(funcSwappedWithin), takesWindow(funcChecksWithin), takesWindow(funcAccountsWithin), takesListName()),
	}
	for name := range factVariables {
		declarations = append(declarations, cel.Variable(name, cel.BoolType))
	}
	return expr.NewEnv(declarations...)
})

func function[T ref.Val](name string, takes, gives *cel.Type, method func(*check, T) ref.Val) cel.EnvOption {
	return cel.Function(name, cel.Overload(name, []*cel.Type{checkType, takes}, gives, cel.BinaryBinding(func(c, argument ref.Val) ref.Val {
		return method(c.(*check), argument.(T))
	})))
}

// takesWindow reads a function's duration when the rule is compiled, and passes it in nanoseconds.
func takesWindow(name string) cel.Macro {
	return cel.GlobalVarArgMacro(name, func(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
		window, err := when.Duration(onlyText(args))
		if err != nil || window == 0 {
			return nil, misuse(f, args, name+" takes one duration in quotes, such as '10m', '24h' or '7d'")
		}
		return f.NewCall(name, f.NewIdent(varCheck), f.NewLiteral(types.Int(window))), nil
	})
}

func takesListName() cel.Macro {
	return cel.GlobalVarArgMacro(funcListed, func(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
		if onlyText(args) == "" {
			return nil, misuse(f, args, funcListed+" takes the name of one list in quotes, such as 'blocked'")
		}
		return f.NewCall(funcListed, f.NewIdent(varCheck), args[0]), nil
	})
}

// onlyText is empty unless there is one argument, and that is a string written out.
func onlyText(args []ast.Expr) string {
	if len(args) != 1 {
		return ""
	}
	text, _ := args[0].AsLiteral().(types.String)
	return string(text)
}

func misuse(f cel.MacroExprFactory, args []ast.Expr, message string) *cel.Error {
	if len(args) == 0 {
		return &cel.Error{Message: message} // CEL gives it the place of the call
	}
	return f.NewError(args[0].ID(), message)
}
