package expr

import (
	"math"

	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
)

// operation is an arithmetic operator, for two doubles and as standard CEL has it.
type operation struct {
	onDoubles func(a, b float64) float64
	standard  func(a, b ref.Val) ref.Val
}

var operations = map[string]operation{
	operators.Add:      {func(a, b float64) float64 { return a + b }, ifHas(traits.Adder.Add)},
	operators.Subtract: {func(a, b float64) float64 { return a - b }, ifHas(traits.Subtractor.Subtract)},
	operators.Multiply: {func(a, b float64) float64 { return a * b }, ifHas(traits.Multiplier.Multiply)},
	operators.Divide:   {func(a, b float64) float64 { return a / b }, ifHas(traits.Divider.Divide)},
	operators.Modulo:   {math.Mod, ifHas(traits.Modder.Modulo)},
}

func ifHas[Trait any](method func(Trait, ref.Val) ref.Val) func(a, b ref.Val) ref.Val {
	return func(a, b ref.Val) ref.Val {
		if receiver, ok := a.(Trait); ok {
			return method(receiver, b)
		}
		return Raise(ErrType)
	}
}

// mixNumbers lets arithmetic take an integer with a double. A number from JSON is a
// double, so in standard CEL `amount / 100` passes the type check and then always fails.
func mixNumbers(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
	call, ok := step.(interpreter.InterpretableCall)
	if !ok {
		return step, nil
	}
	op, ok := operations[call.Function()]
	if !ok {
		return step, nil
	}
	return interpreter.NewCall(call.ID(), call.Function(), call.OverloadID(), call.Args(), op.apply), nil
}

func (op operation) apply(args ...ref.Val) ref.Val {
	a, b := args[0], args[1]
	if kind(a) != kind(b) || a.Type() != types.DoubleType && b.Type() != types.DoubleType {
		return op.standard(a, b)
	}
	return types.Double(op.onDoubles(asDouble(a), asDouble(b)))
}

func asDouble(number ref.Val) float64 {
	return float64(number.ConvertToType(types.DoubleType).(types.Double))
}
