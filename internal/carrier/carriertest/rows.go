package carriertest

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/carrier"
)

// Row is one response and what it must come to.
type Row struct {
	Name   string
	Status int // 200 if zero
	// Body may hold HOUR_AGO and WEEK_AGO, which stand for times in UTC, and
	// HOUR_AGO+0000.
	Body   string
	Window time.Duration // Query's if zero
	// Want is the result as Describe puts it.
	Want string
}

func (r Row) response() (status int, body string) {
	now := time.Now().UTC()
	return cmp.Or(r.Status, http.StatusOK), strings.NewReplacer(
		"HOUR_AGO+", now.Add(-time.Hour).Format("2006-01-02T15:04:05.000+"),
		"HOUR_AGO", now.Add(-time.Hour).Format(time.RFC3339),
		"WEEK_AGO", now.AddDate(0, 0, -7).Format(time.RFC3339),
	).Replace(r.Body)
}

// Rows serves each response to the adapter over HTTP.
func (v Vendor[A]) Rows(t *testing.T, rows []Row) {
	t.Helper()
	for _, row := range rows {
		t.Run(row.Name, func(t *testing.T) {
			q := Query
			q.SwapWindow = cmp.Or(row.Window, q.SwapWindow)
			Expect(t, v.At(t, Stub(t, Reply(row.response()))), q, row.Want)
		})
	}
}

// Fuzz checks that no response makes read break the rules for a Result. The
// rows are its seeds.
func (v Vendor[A]) Fuzz(f *testing.F, rows []Row, read func(A, carrier.Query, int, []byte) carrier.Result) {
	for _, row := range rows {
		status, body := row.response()
		f.Add(uint16(status), []byte(body), uint16(cmp.Or(row.Window, Query.SwapWindow)/time.Hour))
	}
	adapter := v.At(f, Stub(f, http.NotFound))
	f.Fuzz(func(t *testing.T, status uint16, body []byte, hours uint16) {
		q := Query
		q.SwapWindow = time.Duration(hours) * time.Hour
		r := read(adapter, q, int(status), body)
		Check(t, adapter, q, r)
		if status != http.StatusOK && r.Class == carrier.Answered {
			t.Errorf("HTTP %d was read as an answer", status)
		}
	})
}

// Expect makes a call and compares its description.
func Expect(t *testing.T, adapter carrier.Adapter, q carrier.Query, want string) carrier.Result {
	t.Helper()
	r := Lookup(t, adapter, q)
	if got := Describe(q, r); got != want {
		t.Errorf("got  %s (%s)\nwant %s", got, r.Detail, want)
	}
	return r
}

// Lookup makes a call and checks the result.
func Lookup(t *testing.T, adapter carrier.Adapter, q carrier.Query) carrier.Result {
	t.Helper()
	r := carrier.Complete(t.Context(), adapter, q, time.Minute)
	Check(t, adapter, q, r)
	return r
}

// Facts is all that a result settles for a query.
func Facts(q carrier.Query, r carrier.Result) fusion.Answer {
	facts := r.Facts
	if bad, known := r.Swap.Within(time.Now(), q.SwapWindow); known {
		facts.Set(fusion.SIMSwap, bad)
	}
	return facts
}

// Describe puts a result on one line, such as
// "answer bad=voip clean=invalid_number refused=sim_swap line=voip".
func Describe(q carrier.Query, r carrier.Result) string {
	text, facts := string(r.Class), Facts(q, r)
	if r.Narrow {
		text += " narrow"
	}
	if r.Declined {
		text += " declined"
	}
	if r.WindowTooLong {
		text += " window-too-long"
	}
	if r.Swap.Clean && !facts.Known.Has(fusion.SIMSwap) {
		text += " period-too-short"
	}
	for _, field := range [][2]string{
		{"bad", facts.Bad.String()}, {"clean", (facts.Known &^ facts.Bad).String()},
		{"failed", r.PartFailed.String()}, {"throttled", r.PartThrottled.String()}, {"refused", r.PartRefused.String()},
		{"rejected", r.PartRejected.String()}, {"carrier", r.Carrier}, {"line", r.LineType},
	} {
		if field[1] != "" {
			text += fmt.Sprintf(" %s=%s", field[0], field[1])
		}
	}
	return text
}

var (
	private = regexp.MustCompile(`\d{6}|sim-key|sim-secret|Bearer|Basic|://|127\.0`)
	network = regexp.MustCompile(`^(\d{5,6})?$`)
)

// Check fails the test if a result breaks a rule that callers rely on.
func Check(t *testing.T, adapter carrier.Adapter, q carrier.Query, r carrier.Result) {
	t.Helper()
	facts, answered := Facts(q, r), r.Class == carrier.Answered
	missed := r.PartFailed | r.PartThrottled | r.PartRefused | r.PartRejected
	for rule, holds := range map[string]bool{
		"it has a class":                           r.Class != "",
		"bad facts are known":                      r.Facts.Bad&^r.Facts.Known == 0,
		"a swap is only in Swap":                   !r.Facts.Known.Has(fusion.SIMSwap),
		"it names only facts that Sees lists":      (facts.Known|missed)&^adapter.Sees(q) == 0,
		"an answer knows something":                !answered || !facts.Empty(),
		"only an answer knows anything":            answered || facts.Known == 0,
		"a fact is not both known and missed":      !missed.Has(facts.Known),
		"a failed part is never no data":           r.Class != carrier.NoData || missed == 0,
		"a failure is explained":                   answered || r.Class == carrier.NoData || r.Detail != "",
		"only throttling and refusals are narrow":  !r.Narrow || r.Class == carrier.Throttled || r.Class == carrier.Account,
		"only a narrow refusal is declined":        !r.Declined || r.Class == carrier.Account && r.Narrow,
		"a narrow refusal names its facts":         r.Class != carrier.Account || !r.Narrow || r.PartRefused != 0 || carrier.Polls(adapter),
		"only a rejection finds a window too long": !r.WindowTooLong || r.Class == carrier.BadRequest || r.PartRejected.Has(fusion.SIMSwap),
		"a swap's time is not in the future":       !r.Swap.At.After(time.Now()),
		"Detail holds no number, URL or secret":    !private.MatchString(r.Detail),
		"Carrier is an MCC and MNC":                network.MatchString(r.Carrier),
	} {
		if !holds {
			t.Errorf("not true that %s: %+v", rule, r)
		}
	}
}
