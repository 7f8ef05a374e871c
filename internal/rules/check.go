package rules

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"time"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/fuseline/fuseline/internal/verification"
)

// check is one order as its rules see it. To CEL it is the variables, and the
// value that the functions are called on.
type check struct {
	set     *Set
	order   *verification.Order
	history *verification.History
	// metadata is nil until a rule reads it.
	metadata ref.Val

	// These are of the evaluation under way.
	condition *Condition
	evidence  *verification.Evidence
}

// Reads implements [verification.Conditions].
func (c *check) Reads(rule int) verification.Reads { return c.set.conditions[rule].Reads }

// Holds implements [verification.Conditions].
func (c *check) Holds(rule int, e *verification.Evidence) (holds, known bool) {
	if c.condition, c.evidence = c.set.conditions[rule], e; c.condition.program == nil {
		return false, false
	}
	return c.condition.program.Test(c)
}

var errUnknown = errors.New("not known")

// unknown makes a new value each time, since CEL writes to an error.
func unknown() ref.Val { return types.WrapErr(errUnknown) }

func given(value ref.Val, known bool) ref.Val {
	if !known {
		return unknown()
	}
	return value
}

// ResolveName implements [interpreter.Activation].
func (c *check) ResolveName(name string) (any, bool) {
	switch e := c.evidence; name {
	case varCheck:
		return c, true
	case varMetadata:
		return c.readMetadata(), true
	case varAccount:
		return types.String(c.order.Account), true
	case VarCountry:
		return types.String(c.order.Country), true
	case VarCarrier:
		return given(types.String(e.Carrier), e.Carrier != ""), true
	case VarLineType:
		return given(types.String(e.LineType), e.LineType != ""), true
	case varScore:
		return given(types.Double(e.Score), e.Scored), true
	case varReportedFraud:
		return given(types.Bool(c.history != nil && c.history.ReportedFraud), c.history != nil), true
	default:
		fact, declared := factVariables[name]
		return given(types.Bool(e.Facts.Bad.Has(fact)), e.Facts.Known.Has(fact)), declared
	}
}

// Parent implements [interpreter.Activation].
func (*check) Parent() interpreter.Activation { return nil }

func (c *check) readMetadata() ref.Val {
	if c.metadata == nil {
		fields := map[string]any{} // the caller's own shape
		if len(c.order.Metadata) > 0 && json.Unmarshal(c.order.Metadata, &fields) != nil {
			c.metadata = unknown() // such as a number that no float can hold
		} else {
			c.metadata = types.NewStringInterfaceMap(types.DefaultTypeAdapter, fields)
		}
	}
	return c.metadata
}

func (c *check) swappedWithin(window types.Int) ref.Val {
	swapped, known := c.evidence.SwappedWithin(c.order, time.Duration(window))
	return given(types.Bool(swapped), known)
}

func (c *check) listed(name types.String) ref.Val {
	return types.Bool(slices.Contains(c.order.Listed, string(name)))
}

func (c *check) checksWithin(window types.Int) ref.Val   { return c.count(window, false) }
func (c *check) accountsWithin(window types.Int) ref.Val { return c.count(window, true) }

func (c *check) count(window types.Int, accounts bool) ref.Val {
	if c.history == nil {
		return unknown()
	}
	count := find(c.history.Counts, time.Duration(window), accounts)
	if count == nil || count.AtLeast && count.N < find(c.condition.settling, count.Window, accounts).N {
		return unknown()
	}
	return types.Int(count.N)
}

// The rest makes a check a [ref.Val], which rules can do nothing with.

var checkType = types.NewOpaqueType("check")

func (*check) Type() ref.Type                            { return checkType }
func (c *check) Value() any                              { return c }
func (*check) Equal(ref.Val) ref.Val                     { return unknown() }
func (*check) ConvertToType(ref.Type) ref.Val            { return unknown() }
func (*check) ConvertToNative(reflect.Type) (any, error) { return nil, errUnknown }
