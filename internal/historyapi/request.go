// Package historyapi is history as its users see it: it reads the requests that
// tenants and operators send, and serves the operator's routes.
package historyapi

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/phone"
	"github.com/fuseline/fuseline/internal/when"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

const defaultPageLimit = 100

// Page is a streams.Page whose verdicts keep the bytes that were stored.
type Page struct {
	Verdicts []json.RawMessage `json:"verdicts"`
	Next     string            `json:"next,omitempty"`
}

// PageOf leaves out what is stored beside each verdict.
func PageOf(found history.Page) Page {
	page := Page{Verdicts: make([]json.RawMessage, len(found.Revisions)), Next: found.Next}
	for i, r := range found.Revisions {
		page.Verdicts[i] = r.JSON
	}
	return page
}

// An empty or null phone or account is refused, and not taken for a missing one: it is a
// bug in the caller, which would show one customer the verdicts of all.
var (
	blankSearch  = streams.Search{Phone: wire.Absent, Account: wire.Absent, Limit: defaultPageLimit}
	blankErasure = streams.Erasure{Phone: wire.Absent, Account: wire.Absent}
)

// ReadSearch reads a streams.Search. The caller sets the tenants and features.
func ReadSearch(body []byte, now time.Time) (history.Search, *streams.Problem) {
	s := blankSearch
	if problem := wire.Unmarshal(body, &s, "phone", "account"); problem != nil {
		return history.Search{}, problem
	}
	return checkSearch(s, now)
}

func checkSearch(s streams.Search, now time.Time) (q history.Search, problem *streams.Problem) {
	q = history.Search{Decision: s.Decision, Limit: s.Limit, After: s.After}
	person, problem := readPerson(s.Phone, s.Country, s.Account)
	if problem != nil {
		return q, problem
	}
	q.Phone, q.Account = person.Phone, person.Account
	switch fusion.Decision(s.Decision) {
	case "", fusion.Allow, fusion.StepUp, fusion.Hold, fusion.Deny:
	default:
		return q, wire.Invalid("decision", "must be allow, step_up, hold or deny")
	}
	if q.From, q.To, problem = readRange(s.From, s.To, now); problem != nil {
		return q, problem
	}
	return q, checkLimit(s.Limit)
}

// ReadFeed reads a streams.Feed. The caller sets the tenant and features.
func ReadFeed(body []byte) (history.Feed, *streams.Problem) {
	f := streams.Feed{Limit: defaultPageLimit}
	if problem := wire.Unmarshal(body, &f); problem != nil {
		return history.Feed{}, problem
	}
	if f.WaitMS < 0 || f.WaitMS > streams.MaxFeedWaitMS {
		return history.Feed{}, wire.Invalid("wait_ms", fmt.Sprintf("must be from 0 to %d", streams.MaxFeedWaitMS))
	}
	return history.Feed{After: f.After, Limit: f.Limit, Wait: time.Duration(f.WaitMS) * time.Millisecond}, checkLimit(f.Limit)
}

// Person is a number in E.164 form, or an account. An empty field was not given.
type Person struct{ Phone, Account string }

// ReadErasure reads a streams.Erasure, which must name exactly one of the two.
func ReadErasure(body []byte) (Person, *streams.Problem) {
	e := blankErasure
	if problem := wire.Unmarshal(body, &e); problem != nil {
		return Person{}, problem
	}
	return checkErasure(e)
}

func checkErasure(e streams.Erasure) (Person, *streams.Problem) {
	switch {
	case e.Phone == wire.Absent && e.Account == wire.Absent:
		return Person{}, wire.Invalid("phone", "or account is required")
	case e.Phone != wire.Absent && e.Account != wire.Absent:
		return Person{}, wire.Invalid("account", "cannot go with phone: erase each by itself")
	}
	return readPerson(e.Phone, e.Country, e.Account)
}

func readPerson(text, country, account string) (p Person, problem *streams.Problem) {
	if account != wire.Absent {
		if problem := wire.CheckAccount(account); problem != nil {
			return p, problem
		}
		p.Account = account
	}
	if text == wire.Absent {
		if country != "" {
			return p, wire.Invalid("country", "goes only with phone, for a number in national form")
		}
		return p, nil
	}
	// A test number can have verdicts, even if no provider is asked about it any more.
	if e164, ok := phone.Sandbox(text); ok {
		p.Phone = e164
		return p, nil
	}
	number, problem := phone.Parse(text, country)
	p.Phone = number.E164
	return p, problem
}

func checkLimit(limit int) *streams.Problem {
	if limit < 1 || limit > streams.MaxPageLimit {
		return wire.Invalid("limit", fmt.Sprintf("must be from 1 to %d", streams.MaxPageLimit))
	}
	return nil
}

func readRange(from, to string, now time.Time) (start, end time.Time, _ *streams.Problem) {
	start, end, err := when.Range(from, to, now)
	if err != nil {
		return start, end, wire.InvalidRange(err)
	}
	return clamp(start), clamp(end), nil
}

// clamp brings a time such as 9999-12-31, which people write for "no limit",
// within what JSON and Unix nanoseconds can hold.
func clamp(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return when.Earliest(when.Latest(t, time.Unix(1, 0)), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)).UTC()
}
