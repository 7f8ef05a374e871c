package generic

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/config"
	"github.com/fuseline/fuseline/internal/expr"
	"github.com/fuseline/fuseline/internal/when"
)

// The variables of an expression.
const (
	varStatus = "status"
	varBody   = "body"
	varWindow = "window"
)

var (
	failureClasses = []carrier.Class{carrier.Unavailable, carrier.Throttled, carrier.Account, carrier.BadRequest}
	classes        = append([]carrier.Class{carrier.Answered, carrier.NoData}, failureClasses...)
)

// declaredFailure is the error of fail(CLASS), by which an expression says that the
// vendor refused or failed just its part of the response.
type declaredFailure carrier.Class

func (d declaredFailure) Error() string { return "the vendor's code means " + string(d) }

var env = sync.OnceValue(func() *expr.Env {
	return expr.NewEnv(
		cel.Variable(varStatus, cel.IntType), cel.Variable(varBody, cel.DynType), cel.Variable(varWindow, cel.DurationType),
		cel.Function("fail", cel.Overload("fail_string", []*cel.Type{cel.StringType}, cel.DynType, cel.UnaryBinding(func(class ref.Val) ref.Val {
			return expr.Raise(declaredFailure(class.(types.String)))
		}))),
		cel.Macros(cel.GlobalMacro("fail", 1, checkFail)),
	)
})

func checkFail(f cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	if class, _ := args[0].AsLiteral().(types.String); !slices.Contains(failureClasses, carrier.Class(class)) {
		return nil, f.NewError(args[0].ID(), "fail takes 'unavailable', 'throttled', 'account' or 'bad_request'")
	}
	return nil, nil
}

// What each setting must give. The functions below read those values.
var (
	wantFlag = expr.Want{Name: "true, false or null", Types: []*cel.Type{cel.BoolType, cel.NullType}}
	wantTime = expr.Want{Name: "a time or null", Types: []*cel.Type{cel.StringType, cel.IntType, cel.TimestampType, cel.NullType}}

	wantClass = expr.Want{
		Name:  "null, 'answer', 'no_data', 'unavailable', 'throttled', 'account' or 'bad_request'",
		Types: []*cel.Type{cel.StringType, cel.NullType}, Allows: func(v any) bool { return classOf(v) != "" },
	}
	wantPeriod = expr.Want{
		Name:  "a duration of more than 0, such as '24h' or '7d'",
		Types: []*cel.Type{cel.StringType, cel.DurationType}, Allows: func(v any) bool { return periodOf(v) > 0 },
	}
	wantCarrier = expr.Want{
		Name:  "null, or the MCC and MNC as 5 or 6 digits",
		Types: []*cel.Type{cel.StringType, cel.IntType, cel.NullType}, Allows: func(v any) bool { return textOf(v).Network() != "" },
	}
	wantLineType = expr.Want{
		Name:  "null or one of " + strings.Join(config.LineTypes, ", "),
		Types: []*cel.Type{cel.StringType, cel.NullType}, Allows: func(v any) bool { return lineTypeOf(v) != "" },
	}
)

func classOf(value any) carrier.Class {
	if text, _ := value.(string); slices.Contains(classes, carrier.Class(text)) {
		return carrier.Class(text)
	}
	return ""
}

func periodOf(value any) time.Duration {
	period, _ := value.(time.Duration)
	if text, ok := value.(string); ok {
		period, _ = when.Duration(text) // zero if it is not one
	}
	return period
}

var lineTypeSeparators = strings.NewReplacer(" ", "_", "-", "_")

func lineTypeOf(value any) string {
	if text := lineTypeSeparators.Replace(textOf(value).Lower()); slices.Contains(config.LineTypes, text) {
		return text
	}
	return ""
}

// expression is one setting of the response, compiled.
type expression struct {
	*expr.Program
	key  string // as the config names it
	want expr.Want
}

// reader reads responses. An expression that the config leaves out is nil.
type reader struct {
	class, swappedAt, swapPeriod, carrier, lineType *expression

	facts map[fusion.Facts]*expression
}

// newReader compiles the expressions, and reports each that is wrong by its
// field or, if that is nil, by its fact.
func newReader(r *config.Response, report func(field *string, fact fusion.Facts, fault error)) *reader {
	compile := func(key, source string, want expr.Want, field *string, fact fusion.Facts) *expression {
		if source == "" {
			if field == nil {
				report(nil, fact, errors.New("is empty"))
			}
			return nil
		}
		program, err := env().Compile(source, want)
		if err != nil {
			report(field, fact, err)
			return nil
		}
		return &expression{program, "response." + key, want}
	}
	period := r.SwapPeriod
	if _, err := when.Duration(period); err == nil {
		period = "'" + period + "'"
	}
	compiled := &reader{
		class:      compile("class", r.Class, wantClass, &r.Class, 0),
		swappedAt:  compile("swapped_at", r.SwappedAt, wantTime, &r.SwappedAt, 0),
		swapPeriod: compile("swap_period", period, wantPeriod, &r.SwapPeriod, 0),
		carrier:    compile("carrier", r.Carrier, wantCarrier, &r.Carrier, 0),
		lineType:   compile("line_type", r.LineType, wantLineType, &r.LineType, 0),
		facts:      map[fusion.Facts]*expression{},
	}
	for fact, source := range r.Facts {
		compiled.facts[fact] = compile("facts."+fact.String(), source, wantFlag, nil, fact)
	}
	return compiled
}
