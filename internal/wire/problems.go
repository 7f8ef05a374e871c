package wire

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fuseline/fuseline/streams"
)

// Fault is a Problem about one field. The cause continues a sentence that
// begins with the field's name.
func Fault(code, field, cause string) *streams.Problem {
	p := streams.NewProblem(code, field+" "+cause)
	p.Field = field
	return p
}

// Invalid is the Fault of a field with a wrong value.
func Invalid(field, cause string) *streams.Problem {
	return Fault(streams.CodeInvalidRequest, field, cause)
}

// InvalidRange is the Problem for an error of when.Range, which begins with the end that is at fault.
func InvalidRange(err error) *streams.Problem {
	p := streams.NewProblem(streams.CodeInvalidRequest, err.Error())
	if p.Field = "from"; strings.HasPrefix(p.Detail, "to") {
		p.Field = "to"
	}
	return p
}

// Unavailable says that nothing was stored and that the caller should try again.
func Unavailable(detail string) *streams.Problem {
	p := streams.NewProblem(streams.CodeUnavailable, detail)
	p.RetryAfterMS = 1000
	return p
}

// StoreUnreachable is the Unavailable of a process that cannot use NATS.
func StoreUnreachable() *streams.Problem { return Unavailable("the store cannot be reached") }

// Timeout says that the request may or may not be running under id.
func Timeout(id string) *streams.Problem {
	p := streams.NewProblem(streams.CodeTimeout, "not decided in time, and perhaps still running: ask again with the same id")
	p.ID = id
	return p
}

// Conflict says that an id already names another request.
func Conflict() *streams.Problem {
	return Fault(streams.CodeIDConflict, "id", "was already used for a different request")
}

func tooLarge() *streams.Problem {
	return streams.NewProblem(streams.CodeTooLarge, fmt.Sprintf("the body is over %d KiB", streams.MaxRequestBytes>>10))
}

// AsProblem gives the Problem in err. Any other error is a 503 that keeps its
// cause from the caller.
func AsProblem(err error) *streams.Problem {
	if p, ok := errors.AsType[*streams.Problem](err); ok {
		return p
	}
	return StoreUnreachable()
}

// CheckID refuses what cannot be a caller's id.
func CheckID(id string) *streams.Problem { return checkName("id", id, streams.MaxIDLength) }

// CheckAccount refuses what cannot be a tenant's name for a user.
func CheckAccount(account string) *streams.Problem {
	return checkName("account", account, streams.MaxAccountLength)
}

func checkName(field, name string, maxLength int) *streams.Problem {
	switch {
	case name == "" || utf8.RuneCountInString(name) > maxLength:
		return Invalid(field, fmt.Sprintf("must have 1 to %d characters", maxLength))
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return Invalid(field, "must have only printable characters")
	}
	return nil
}

// RetryAfter is the header's value, in whole seconds rounded up, or "".
func RetryAfter(p *streams.Problem) string {
	if p.RetryAfterMS <= 0 {
		return ""
	}
	return strconv.FormatInt((p.RetryAfterMS+999)/1000, 10)
}
