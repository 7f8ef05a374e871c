package generic

import (
	"bytes"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
	"github.com/fuseline/fuseline/internal/expr"
)

// reading is a reader at work on one response.
type reading struct {
	*reader
	window    time.Duration
	variables map[string]any
	// faults say which expressions failed and why, with no text from the response.
	faults []string
}

func (r *reader) read(q carrier.Query, asked fusion.Facts, status int, text []byte) carrier.Result {
	e := &reading{reader: r, window: q.SwapWindow, variables: map[string]any{varStatus: status, varWindow: wholeWindow(q)}}
	// Without a body, the variable stays unset, and what reads it fails.
	body, isJSON := parseBody(text)
	if isJSON {
		e.variables[varBody] = body
	}
	succeeded := status/100 == 2
	if status == http.StatusOK && !isJSON {
		return carrier.Failure(carrier.Unavailable, "the response is not a JSON object or list, or gives a field twice")
	}

	var classFault carrier.Result
	class := classOf(e.eval(r.class, &classFault, wantClass.Allows))
	// A page that is not JSON is a proxy's, whatever the config makes of its status.
	foreign := !isJSON && len(bytes.TrimSpace(text)) > 0
	switch {
	case class == carrier.Answered && succeeded && isJSON, class == "" && status == http.StatusOK:
		return e.answer(asked, classFault)
	case class == "", class == carrier.Answered, foreign && (class == carrier.NoData || class == carrier.BadRequest):
		return carrier.ByStatus(status)
	default:
		detail := "HTTP " + strconv.Itoa(status) + ": response.class gave " + string(class)
		return carrier.Result{Class: class, Detail: detail, Billable: succeeded && class == carrier.NoData}
	}
}

// answer reads each fact as a part of its own. If the class could not be read,
// the response is not the one that the config describes: only its bad news counts.
func (e *reading) answer(asked fusion.Facts, class carrier.Result) carrier.Result {
	parts := carrier.Parts{SwapWindow: e.window}
	for fact := range asked.Each() {
		var part carrier.Result
		if fact == fusion.SIMSwap {
			e.swap(&part)
		} else {
			part.SetFlag(fact, e.flag(fact, &part))
		}
		if class.Class != "" {
			part.Class, part.Narrow = class.Class, class.Narrow
		}
		parts.Add(fact, part)
	}
	result := parts.Result()
	if class.Class == "" && (result.Class == carrier.Answered || result.Class == carrier.NoData) {
		// These two are not facts, so their failure hides nothing.
		var ignored carrier.Result
		result.Carrier = textOf(e.eval(e.carrier, &ignored, wantCarrier.Allows)).Network()
		result.LineType = lineTypeOf(e.eval(e.lineType, &ignored, wantLineType.Allows))
		result.Billable = true
	}
	result.Detail = strings.Join(e.faults, "; ")
	return result
}

// eval gives a value that valid accepts, or nil for null. If the expression fails,
// it also gives nil, and marks part as failed.
func (e *reading) eval(x *expression, part *carrier.Result, valid func(any) bool) any {
	if x == nil {
		return nil
	}
	value, err := x.Eval(e.variables)
	if err == nil && value != nil && !valid(value) {
		err = errors.New("it did not give " + x.want.Name)
	}
	if err != nil {
		e.fail(x, part, err)
		return nil
	}
	return value
}

func (e *reading) fail(x *expression, part *carrier.Result, err error) {
	e.faults = append(e.faults, x.key+": "+err.Error())
	if part.Class != "" {
		return
	}
	part.Class = carrier.Unavailable
	if class, ok := errors.AsType[declaredFailure](err); ok {
		part.Class = carrier.Class(class)
		part.Narrow = part.Class == carrier.Account || part.Class == carrier.Throttled
	}
}

func (e *reading) flag(fact fusion.Facts, part *carrier.Result) carrier.Flag {
	switch e.eval(e.facts[fact], part, func(v any) bool { return v == true || v == false }) {
	case true:
		return carrier.True
	case false:
		return carrier.False
	default:
		return carrier.Unstated
	}
}

func (e *reading) swap(part *carrier.Result) {
	report := carrier.SwapReport{Swapped: e.flag(fusion.SIMSwap, part)}
	if report.Swapped != carrier.Unstated {
		var period carrier.Result
		report.Period = periodOf(e.eval(e.swapPeriod, &period, wantPeriod.Allows))
		if report.Period == 0 && period.Class == "" {
			e.fail(e.swapPeriod, &period, expr.ErrType)
		}
		part.Class, part.Narrow = period.Class, period.Narrow
	}
	report.Date = textOf(e.eval(e.swappedAt, part, func(v any) bool { return textOf(v).IsSwapDate() }))
	part.SetSwap(report, e.window)
}

// textOf is empty for a value that is not a string, a whole number or a time.
func textOf(value any) carrier.Text {
	switch v := value.(type) {
	case string:
		return carrier.Text(v)
	case int64:
		return carrier.Text(strconv.FormatInt(v, 10))
	case time.Time:
		return carrier.Text(v.Format(time.RFC3339Nano))
	default:
		return ""
	}
}
