// Package rules is the language of a feature's rules: CEL, over a request, the
// providers' answers and the number's history. It does no I/O and reads no clock.
//
// What is not known is an error to CEL, whose && and || settle a rule without it
// where they can. So a rule holds, does not hold, or is undecided. Package
// verification says what follows from that.
package rules

import (
	"fmt"
	"math"
	"slices"
	"time"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/expr"
	"github.com/fuseline/fuseline/internal/verification"
)

// A number can have any number of checks, so counting stops once it is past what a
// rule compares the count with.
const (
	// maxCount is the most that a rule may compare a count with.
	maxCount = 100_000
	// usualLimit is where a count stops that is used in any other way.
	usualLimit = 1000
)

// Condition is a rule's compiled `when`. It is safe for concurrent use.
type Condition struct {
	Reads verification.Reads
	// Lists are those that it names.
	Lists []string
	Needs Needs
	// Literals are the texts that it compares the country, the carrier or the line type with.
	Literals []Literal

	program *expr.Predicate
	// settling has an N for each count. A count that was stopped at or past its N gives the
	// same result as the true count would. N is MaxInt where the rule needs the true count.
	settling []verification.Count
}

// Needs is what must be read from history.
type Needs struct {
	// Counts each have the N at which counting may stop.
	Counts        []verification.Count
	ReportedFraud bool
}

// Any reports whether history must be read at all.
func (n *Needs) Any() bool { return n.ReportedFraud || len(n.Counts) > 0 }

// withHighest adds a count, or raises the N of the same one.
func withHighest(counts []verification.Count, count verification.Count) []verification.Count {
	if same := find(counts, count.Window, count.Accounts); same != nil {
		same.N = max(same.N, count.N)
		return counts
	}
	return append(counts, count)
}

func find(counts []verification.Count, window time.Duration, accounts bool) *verification.Count {
	if i := slices.IndexFunc(counts, func(c verification.Count) bool { return c.Window == window && c.Accounts == accounts }); i >= 0 {
		return &counts[i]
	}
	return nil
}

// Compile checks a rule's `when`. Its error is one line, and says where the fault is.
func Compile(source string) (*Condition, error) {
	program, tree, err := env().CompilePredicate(source)
	if err != nil {
		return nil, err
	}
	c := &Condition{program: program}
	for _, e := range ast.MatchDescendants(ast.NavigateAST(tree), ast.AllMatcher()) {
		switch e.Kind() {
		case ast.IdentKind:
			c.noteVariable(e.AsIdent())
			c.Literals = append(c.Literals, literalsBeside(tree, e)...)
		case ast.CallKind:
			if err := c.noteCall(e); err != nil {
				return nil, expr.FaultAt(tree, e, err)
			}
		default:
		}
	}
	return c, nil
}

func (c *Condition) noteVariable(name string) {
	c.Reads.Facts |= factVariables[name]
	c.Reads.Line = c.Reads.Line || name == VarCarrier || name == VarLineType
	c.Reads.Score = c.Reads.Score || name == varScore
	c.Needs.ReportedFraud = c.Needs.ReportedFraud || name == varReportedFraud
}

func (c *Condition) noteCall(e ast.NavigableExpr) error {
	switch name, args := e.AsCall().FunctionName(), e.AsCall().Args(); name {
	case funcSwappedWithin:
		c.Reads.Facts |= fusion.SIMSwap
	case funcListed:
		c.Lists = append(c.Lists, string(args[1].AsLiteral().(types.String)))
	case funcChecksWithin, funcAccountsWithin:
		count := verification.Count{Window: time.Duration(args[1].AsLiteral().(types.Int)), Accounts: name == funcAccountsWithin, N: usualLimit}
		settling := count
		switch threshold, compared := comparedWith(e); {
		case !compared:
			settling.N = math.MaxInt
		case threshold > maxCount:
			return fmt.Errorf("%s counts only up to %d", name, maxCount)
		default:
			count.N = int(max(threshold, 0)) + 1
			settling.N = count.N
		}
		c.Needs.Counts, c.settling = withHighest(c.Needs.Counts, count), withHighest(c.settling, settling)
	}
	return nil
}

var comparisons = []string{operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals, expr.Equals, expr.NotEquals}

// comparedWith gives the number that is written out on the other side of a comparison.
func comparedWith(e ast.NavigableExpr) (threshold float64, compared bool) {
	parent, ok := e.Parent()
	if !ok || !slices.Contains(comparisons, parent.AsCall().FunctionName()) {
		return 0, false
	}
	for _, side := range parent.AsCall().Args() {
		switch number := side.AsLiteral().(type) {
		case types.Int:
			return float64(number), true
		case types.Double:
			return float64(number), true
		}
	}
	return 0, false
}
