// Package batch verifies a customer list: it asks the service about each
// number, and writes the rows back in order.
//
// It streams, holding a bounded number of rows whatever the file's size, and
// it keeps no state: a run resumes because its ids are derived from its input.
package batch

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/fuseline/fuseline/client"
	"github.com/fuseline/fuseline/internal/phonelist"
	"github.com/fuseline/fuseline/internal/sheet"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// lookahead is how many rows, for each request in flight, may wait behind a slow one.
const lookahead = 16

// maxAge is how long a stored verdict stands in for a new one, however long the
// service keeps it.
const maxAge = 24 * time.Hour

// Run is one pass over a list.
type Run struct {
	Client *client.Client
	// Name and Key decide the ids. Within one name, a number is paid for once
	// in maxAge, if the service keeps its verdict so long.
	Name, Key      string
	Feature, Class string
	// Concurrency is the most requests in flight; at least 1.
	Concurrency int
	// Patience is how long a row waits out an outage before the run stops.
	// A 429 is waited out for ever, unless it is for a spent budget.
	Patience time.Duration

	reached atomic.Bool // whether the service has answered at all
}

// Result is what became of one row: a Verdict or a Problem.
type Result struct {
	Row     sheet.Row
	Verdict *streams.Verdict
	Problem *streams.Problem
}

// Verify passes each row's result to write, in the file's order. A bad row is
// a result. An error means that the run stopped early: what was written is
// complete as far as it goes, and the same run again carries on from there.
func (r *Run) Verify(ctx context.Context, list *phonelist.List, write func(Result) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(r.Concurrency + 2) // and the reader and the writer
	inOrder := make(chan chan Result, lookahead*r.Concurrency)
	var readErr error // kept from the group, so that the rows before it are finished

	workers.Go(func() error { return writeInOrder(ctx, inOrder, write) })
	workers.Go(func() error {
		defer close(inOrder)
		for {
			var entry phonelist.Entry
			if entry, readErr = list.Next(); readErr != nil {
				return nil
			}
			result := make(chan Result, 1)
			select {
			case inOrder <- result:
			case <-ctx.Done():
				return ctx.Err()
			}
			if entry.Problem == nil && entry.Account != "" {
				entry.Problem = wire.CheckAccount(entry.Account)
			}
			if entry.Problem != nil {
				result <- Result{Row: entry.Row, Problem: entry.Problem}
				continue
			}
			workers.Go(func() error {
				verdict, problem, err := r.ask(ctx, entry.Number.E164, entry.Account)
				if err == nil {
					result <- Result{Row: entry.Row, Verdict: verdict, Problem: problem}
				}
				return err
			})
		}
	})
	if err := workers.Wait(); err != nil || errors.Is(readErr, io.EOF) {
		return err
	}
	return readErr
}

func writeInOrder(ctx context.Context, inOrder <-chan chan Result, write func(Result) error) error {
	for next := range inOrder {
		select {
		case result := <-next:
			if err := write(result); err != nil {
				return fmt.Errorf("write the result: %w", err)
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// ask returns a verdict, or a problem with this number alone, or an error
// that every other row would meet too.
//
// Once the verdict under a number's own id is too old, the id also has the date on
// which it is renewed. A renewal that is young enough is of today or of yesterday.
func (r *Run) ask(ctx context.Context, number, account string) (*streams.Verdict, *streams.Problem, error) {
	// The service refuses one id for two accounts, and two may share a number.
	person := number
	if account != "" {
		person += " " + account
	}
	verify := func(id string) (*streams.Verdict, *streams.Problem, error) {
		req := streams.Request{ID: id, Phone: number, Account: account, Feature: r.Feature, Class: r.Class}
		return r.retry(ctx, func() (*streams.Verdict, error) { return r.Client.Verify(ctx, req) })
	}
	verdict, problem, err := verify(r.id(person))
	if verdict == nil || time.Since(verdict.DecidedAt) <= maxAge {
		return verdict, problem, err
	}
	now := time.Now().UTC()
	yesterdays := r.id(person, now.Add(-maxAge).Format(time.DateOnly))
	verdict, _, err = r.retry(ctx, func() (*streams.Verdict, error) { return r.Client.Get(ctx, yesterdays) })
	if err != nil || verdict != nil && time.Since(verdict.DecidedAt) <= maxAge {
		return verdict, nil, err
	}
	return verify(r.id(person, now.Format(time.DateOnly)))
}

// rowFaults are the problems that say nothing about other rows. A request is not
// found if its number was erased while it was under way.
var rowFaults = []string{streams.CodeInvalidPhone, streams.CodeIDConflict, streams.CodeNotFound}

// retry repeats a request through refusals and outages. Its results are those of ask.
func (r *Run) retry(ctx context.Context, request func() (*streams.Verdict, error)) (*streams.Verdict, *streams.Problem, error) {
	giveUp := time.Now().Add(r.Patience)
	for {
		verdict, err := request()
		problem, refused := errors.AsType[*streams.Problem](err)
		if err == nil || refused {
			r.reached.Store(true)
		}
		failure, _ := errors.AsType[*client.Error](err)
		pause := 250 * time.Millisecond
		switch {
		case err == nil:
			return verdict, nil, nil
		case refused && slices.Contains(rowFaults, problem.Code):
			return nil, problem, nil
		case refused && problem.Layer == "budget": // the wait would be until midnight, with nobody told why
			return nil, nil, err
		case refused && problem.Status == http.StatusTooManyRequests:
			giveUp = time.Now().Add(problem.RetryAfter() + r.Patience)
		case !failure.Temporary(), !r.reached.Load(), time.Now().After(giveUp):
			return nil, nil, err
		}
		if refused {
			pause = cmp.Or(problem.RetryAfter(), pause)
		}
		select {
		case <-time.After(pause + rand.N(pause)):
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// id depends on the person and not the row, so a list that was sorted or
// corrected still resumes. It is keyed because ids stay in the audit log for
// ever, and a plain hash of a phone number can be reversed by trying them all.
func (r *Run) id(person string, renewedOn ...string) string {
	mac := hmac.New(sha256.New, []byte(strings.TrimSpace(r.Key)))
	mac.Write([]byte(strings.Join(append([]string{"batch", r.Name, r.Feature, r.Class, person}, renewedOn...), "\x00")))
	return "batch-" + hex.EncodeToString(mac.Sum(nil)[:16])
}
