package batch

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/phonelist"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/streams"
)

const (
	gb = "+447400123456"
	de = "+4915123456789"
)

// service answers with no socket, so that minutes of waiting run on a simulated
// clock. It allows every request for which it returns nil.
type service func(streams.Request) *streams.Problem

func (s service) RoundTrip(r *http.Request) (*http.Response, error) {
	var req streams.Request
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		return nil, err
	}
	w := httptest.NewRecorder()
	var answer any = streams.Verdict{ID: req.ID, Phone: req.Phone, Decision: "allow", Status: "ok", Score: 1, Confidence: 0.65, Final: true, DecidedAt: time.Now()}
	if problem := s(req); problem != nil {
		w.WriteHeader(problem.Status)
		answer = problem
	}
	err := json.NewEncoder(w).Encode(answer)
	return w.Result(), err
}

func start(t *testing.T, file string, s service) (*Run, *phonelist.List) {
	t.Helper()
	c, err := client.New(client.Config{Key: "key", URLs: []string{"http://a.test"}, HTTPClient: &http.Client{Transport: s}})
	if err != nil {
		t.Fatal(err)
	}
	list, err := phonelist.Open(strings.NewReader(file), phonelist.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return &Run{Client: c, Key: "key", Class: "p3", Concurrency: 4, Patience: time.Minute}, list
}

func numbered(rows int) string {
	var file strings.Builder
	for i := range rows {
		fmt.Fprintf(&file, "+4474001%05d\n", i+1)
	}
	return file.String()
}

func TestOrderSurvivesSlowAnswersRefusalsAndOutages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		run, list := start(t, numbered(700), func(streams.Request) *streams.Problem {
			time.Sleep(rand.N(100 * time.Millisecond))
			switch at := time.Since(began); {
			case at > time.Second && at < 10*time.Minute:
				problem := streams.NewProblem(streams.CodeOverloaded, "busy")
				problem.RetryAfterMS = 5000
				return problem
			case at > 10*time.Minute && at < 10*time.Minute+20*time.Second:
				return streams.NewProblem(streams.CodeUnavailable, "restarting")
			default:
				return nil
			}
		})
		var got strings.Builder
		err := run.Verify(t.Context(), list, func(r Result) error { got.WriteString(r.Verdict.Phone + "\n"); return nil })
		if err != nil || got.String() != numbered(700) {
			t.Fatalf("got %d rows, %v", strings.Count(got.String(), "\n"), err)
		}
	})
}

func TestStopsWhenNoRowCanSucceed(t *testing.T) {
	for code, within := range map[string]time.Duration{
		streams.CodeUnauthorized: 0, streams.CodeClassForbidden: 0, streams.CodeUnknownFeature: 0, streams.CodeUnavailable: 2 * time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			run, list := start(t, numbered(100), func(streams.Request) *streams.Problem { return streams.NewProblem(code, "no") })
			err := run.Verify(t.Context(), list, func(Result) error { return errors.New("a row was written") })
			if problem, ok := errors.AsType[*streams.Problem](err); !ok || problem.Code != code || time.Since(began) > within {
				t.Errorf("%s: got %v after %v", code, err, time.Since(began))
			}
		})
	}
}

func TestStopsWhenTheBudgetIsSpent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		run, list := start(t, numbered(100), func(streams.Request) *streams.Problem {
			if time.Since(began) >= 10*time.Hour {
				return nil
			}
			problem := streams.NewProblem(streams.CodeRateLimited, "spent")
			problem.Layer, problem.RetryAfterMS = "budget", (10 * time.Hour).Milliseconds()
			return problem
		})
		err := run.Verify(t.Context(), list, func(Result) error { return nil })
		if problem, ok := errors.AsType[*streams.Problem](err); !ok || problem.Layer != "budget" || time.Since(began) > 0 {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestOneStuckRowBoundsTheReading(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		var asked atomic.Int32
		run, list := start(t, numbered(2000), func(req streams.Request) *streams.Problem {
			if asked.Add(1); req.Phone == "+447400100001" {
				<-ctx.Done()
				return streams.NewProblem(streams.CodeTimeout, "stuck")
			}
			return nil
		})
		time.AfterFunc(time.Second, cancel)
		err := run.Verify(ctx, list, func(Result) error { return errors.New("a row was written out of order") })
		if !errors.Is(err, context.Canceled) || int(asked.Load()) != 1+lookahead*run.Concurrency {
			t.Errorf("got %v after %d requests", err, asked.Load())
		}
	})
}

// A changed id would make every run that spans an upgrade pay twice.
func TestIDsAreStableAndSpecific(t *testing.T) {
	const want = "batch-09ba7f998ee89bd31731095c52e76b06"
	if got := (&Run{Key: "key", Name: "a.csv", Class: "p3"}).id(gb); got != want {
		t.Errorf("got %s", got)
	}
	for _, other := range []*Run{
		{Key: "other", Name: "a.csv", Class: "p3"},
		{Key: "key", Name: "b.csv", Class: "p3"},
		{Key: "key", Name: "a.csv", Class: "p2"},
		{Key: "key", Name: "a.csv", Class: "p3", Feature: "payout"},
	} {
		if other.id(gb) == want {
			t.Errorf("%+v shares its ids", other)
		}
	}
}

func TestOutput(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const file = "Customers\n\nname;phone;Status\n=1+1;447400123456\nB;4,474E+11;old\nC;+4915123456789;new;allow\n"
		run, list := start(t, file, func(streams.Request) *streams.Problem { return nil })
		var table, lines bytes.Buffer
		writeCSV, err := CSV(&table, list, false)
		if err != nil {
			t.Fatal(err)
		}
		summary := NewSummary()
		err = run.Verify(t.Context(), list, func(r Result) error {
			summary.Add(r)
			return errors.Join(writeCSV(r), JSON(&lines)(r))
		})
		if err != nil {
			t.Fatal(err)
		}
		_, rounded := phonelist.ReadNumber("4,474E+11", "")
		const allowed = "allow;ok;1;0.65;;;false;true;'%s;;;2000-01-01T00:00:00Z;%s;\n"
		want := "name;phone;Status;column_4;decision;fuseline_status;score;confidence;findings;unknown;degraded;final;checked_number;carrier;line_type;decided_at;verification_id;error\n" +
			"'=1+1;'447400123456;;;" + fmt.Sprintf(allowed, gb, run.id(gb)) +
			"B;'4,474E+11;old;;;;;;;;;;;;;;;" + rounded.Error() + "\n" +
			"C;'+4915123456789;new;allow;" + fmt.Sprintf(allowed, de, run.id(de))
		if table.String() != want {
			t.Errorf("got\n%swant\n%s", &table, want)
		}
		if got := strings.Split(lines.String(), "\n"); len(got) != 4 || !strings.HasSuffix(got[1], `"field":"phone","line":5}`) || !strings.Contains(got[2], `"phone":"`+de) {
			t.Errorf("got %s", &lines)
		}
		if got := summary.String(); !strings.HasPrefix(got, "3 rows, 2 allow, 1 error.\nThe first error is on line 5") || strings.Contains(got, "earlier run") {
			t.Errorf("got %s", got)
		}
		_, again := start(t, table.String(), nil)
		for _, want := range []string{gb, "", de} {
			if entry, err := again.Next(); err != nil || entry.Number.E164 != want {
				t.Errorf("%q reads back as %+v, %v", want, entry, err)
			}
		}

		table.Reset()
		err = writeCSV(Result{Row: sheet.Row{Cells: []string{"D", "", "", "", "allow"}}, Problem: streams.NewProblem(streams.CodeInvalidPhone, "none")})
		if err != nil || !strings.HasSuffix(table.String(), ";invalid_phone: none;allow\n") {
			t.Errorf("a cell beyond the header was written as %q, %v", &table, err)
		}
	})
}

func TestAccountsGoInAndRulesComeOutOnRequest(t *testing.T) {
	file := "Account,phone\nann," + gb + "\nbob," + gb + "\n," + gb + "\n" + strings.Repeat("x", 129) + "," + de + "\n"
	for column, want := range map[string][]string{"account": {"ann", "bob", "", "error"}, "1": {"ann", "bob", "", "error"}, "": {"", "", "", ""}} {
		var accounts sync.Map // by id
		run, _ := start(t, file, func(req streams.Request) *streams.Problem {
			if earlier, _ := accounts.LoadOrStore(req.ID, req.Account); earlier != req.Account {
				return streams.NewProblem(streams.CodeIDConflict, "another account")
			}
			return nil
		})
		list, err := phonelist.Open(strings.NewReader(file), phonelist.Options{AccountColumn: column})
		if err != nil {
			t.Fatal(err)
		}
		var table bytes.Buffer
		write, _ := CSV(&table, list, true)
		var got []string
		err = run.Verify(t.Context(), list, func(r Result) error {
			if r.Verdict == nil {
				got = append(got, "error")
				return write(r)
			}
			account, _ := accounts.Load(r.Verdict.ID)
			got, r.Verdict.Rules = append(got, account.(string)), []string{"big", "new"}
			return write(r)
		})
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("column %q: sent %q, %v", column, got, err)
		}
		if rows, err := csv.NewReader(&table).ReadAll(); err != nil || !slices.Equal(rows[0][15:], []string{"error", "rules"}) || rows[1][16] != "big new" {
			t.Errorf("wrote %q, %v", rows, err)
		}
	}
	for file, want := range map[string]string{"name,phone\n": "has no column", "account,Account,phone\n": "several columns"} {
		file += strings.Repeat("a,", strings.Count(file, ",")) + gb + "\n"
		if _, err := phonelist.Open(strings.NewReader(file), phonelist.Options{AccountColumn: "account"}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v", file, err)
		}
	}
}

// keeper is a service that keeps every verdict, and counts those that it paid for.
type keeper struct {
	verdicts map[string]streams.Verdict
	paid     int
}

func (k *keeper) RoundTrip(r *http.Request) (*http.Response, error) {
	req := streams.Request{ID: path.Base(r.URL.Path)}
	if r.Method == http.MethodPost {
		if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
			return nil, err
		}
		if _, kept := k.verdicts[req.ID]; !kept {
			k.verdicts[req.ID] = streams.Verdict{ID: req.ID, Decision: "allow", DecidedAt: time.Now()}
			k.paid++
		}
	}
	w := httptest.NewRecorder()
	var answer any = k.verdicts[req.ID]
	if _, kept := k.verdicts[req.ID]; !kept {
		w.WriteHeader(http.StatusNotFound)
		answer = streams.NewProblem(streams.CodeNotFound, "not kept")
	}
	err := json.NewEncoder(w).Encode(answer)
	return w.Result(), err
}

func TestANumberIsPaidForOnlyWhenItsVerdictIsOverADayOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := &keeper{verdicts: map[string]streams.Verdict{}}
		c, err := client.New(client.Config{Key: "key", URLs: []string{"http://a.test"}, HTTPClient: &http.Client{Transport: service}})
		if err != nil {
			t.Fatal(err)
		}
		run := &Run{Client: c, Key: "key"}
		var decided time.Time
		for i := range 200 { // runs 5 hours apart meet midnight in every way
			paid, due := service.paid, time.Since(decided) > 24*time.Hour
			if due {
				decided = time.Now()
			}
			verdict, _, err := run.ask(t.Context(), gb, "")
			if err != nil || !verdict.DecidedAt.Equal(decided) || (service.paid > paid) != due {
				t.Fatalf("run %d got %+v, %v; want the verdict of %v", i, verdict, err, decided)
			}
			time.Sleep(5 * time.Hour)
		}
	})
}
