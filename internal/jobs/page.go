package jobs

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Query asks for one page of a kind's jobs, in the order of their labels.
type Query struct {
	// Match has, for each of a label's tags, the values that it may have. None means any.
	Match [][]string `json:"match"`
	// CountBy is the index of the tag by which jobs are counted.
	CountBy int    `json:"count_by"`
	After   Cursor `json:"after"`
	Limit   int    `json:"limit"`
}

// Page is what a Query found.
type Page[T any] struct {
	Items []T
	// Next is zero on the last page.
	Next Cursor
	// Counts has the jobs of all pages by their CountBy tag, whatever Match says of that tag.
	Counts map[string]int
}

// Cursor is how far a walk through the pages has got. The zero value starts one.
type Cursor struct {
	// Began is the stream's newest revision at the first page. A job keeps the place
	// that it had then, so that one whose First changes is neither skipped nor repeated.
	Began uint64 `json:"began"`
	Last  place  `json:"last"`
}

// place is where a job stands in the pages.
type place struct {
	Part  int    `json:"part"` // 1 for a job that is First, and otherwise 2
	Since int64  `json:"since"`
	Queue string `json:"queue"`
	Key   string `json:"key"`
}

func (p place) compare(other place) int {
	if c := cmp.Or(cmp.Compare(p.Part, other.Part), cmp.Compare(p.Since, other.Since)); c != 0 {
		return c
	}
	return cmp.Or(cmp.Compare(p.Queue, other.Queue), cmp.Compare(p.Key, other.Key))
}

const cursorLayout = "%d %d %d %s %s ."

var cursorPattern = regexp.MustCompile(`^\d+ [12] -?\d+ [\w-]{22} [\w-]{22} \.$`)

// String is empty for the zero value.
func (c Cursor) String() string {
	if c == (Cursor{}) {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, cursorLayout, c.Began, c.Last.Part, c.Last.Since, c.Last.Queue, c.Last.Key))
}

// ParseCursor reads what String gave.
func ParseCursor(text string) (c Cursor, ok bool) {
	plain, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || !cursorPattern.Match(plain) {
		return c, text == ""
	}
	_, err = fmt.Sscanf(string(plain), cursorLayout, &c.Began, &c.Last.Part, &c.Last.Since, &c.Last.Queue, &c.Last.Key)
	return c, err == nil
}

// selection is a page before its jobs are read.
type selection struct {
	Places []place        `json:"places"`
	More   bool           `json:"more"`
	Began  uint64         `json:"began"`
	Counts map[string]int `json:"counts"`
}

// fit is how a list of tags meets a Query.
type fit struct {
	counted, listed bool
	countedAs       string
	jobs            int
}

func (q Query) fitOf(list nameList) *fit {
	f, tags := &fit{counted: true, listed: true}, slices.Collect(list.names())
	for i, allowed := range q.Match {
		tag := ""
		if i < len(tags) {
			tag = tags[i]
		}
		matches := len(allowed) == 0 || slices.Contains(allowed, tag)
		f.listed = f.listed && matches
		if i == q.CountBy {
			f.countedAs = tag
		} else {
			f.counted = f.counted && matches
		}
	}
	return f
}

// choose looks once at each label, and keeps no more than twice the limit of them.
func (q Query) choose(newest uint64, labels iter.Seq2[address, *label]) selection {
	s := selection{Began: cmp.Or(q.After.Began, newest), Counts: map[string]int{}}
	trim := func() {
		slices.SortFunc(s.Places, place.compare)
		if len(s.Places) > q.Limit {
			s.Places, s.More = s.Places[:q.Limit], true
		}
	}
	fits := map[nameList]*fit{}
	for a, l := range labels {
		f := fits[l.tags]
		if f == nil {
			f = q.fitOf(l.tags)
			fits[l.tags] = f
		}
		f.jobs++
		if !f.listed {
			continue
		}
		p := place{Part: 2, Since: l.since, Queue: a.queue, Key: a.key}
		if movedSince := l.moved > s.Began; l.first != movedSince {
			p.Part = 1
		}
		if p.compare(q.After.Last) <= 0 || s.More && p.compare(s.Places[q.Limit-1]) > 0 {
			continue
		}
		s.Places = append(s.Places, p)
		if len(s.Places) > 2*q.Limit {
			trim()
		}
	}
	trim()
	for _, f := range fits {
		if f.counted {
			s.Counts[f.countedAs] += f.jobs
		}
	}
	return s
}

const (
	// maxSelection keeps a runner's answer within one message.
	maxSelection = 1000
	readsAtOnce  = 16
)

// ReadPage gives up to q.Limit jobs of a kind that has a Labeler, which must be at least
// one. A runner chooses them from memory, and only they are read, so each is as it is
// stored now. With no runner to ask it reads every job, which is slow.
//
// read makes an item of a job, or leaves the job out. It is called concurrently.
func ReadPage[T any](ctx context.Context, s *Store, kind string, q Query, read func(*Job) (_ T, keep bool, _ error)) (Page[T], error) {
	var (
		page    Page[T]
		scanned map[address]*label
		newest  uint64
	)
	for limit := q.Limit; len(page.Items) < limit; {
		q.Limit = min(limit-len(page.Items), maxSelection)
		chosen, answered := selection{}, false
		if scanned == nil {
			chosen, answered = s.askRunners(ctx, kind, q)
		}
		if !answered {
			if scanned == nil {
				var err error
				if scanned, newest, err = s.scanLabels(ctx, kind); err != nil {
					return Page[T]{}, fmt.Errorf("list %s jobs: %w", kind, err)
				}
			}
			chosen = q.choose(newest, maps.All(scanned))
		}
		items, err := readPlaces(ctx, s, kind, q, chosen.Places, read)
		if err != nil {
			return Page[T]{}, fmt.Errorf("list %s jobs: %w", kind, err)
		}
		page.Items, page.Counts = append(page.Items, items...), chosen.Counts
		if !chosen.More {
			return page, nil
		}
		q.After = Cursor{Began: chosen.Began, Last: chosen.Places[len(chosen.Places)-1]}
	}
	page.Next = q.After
	return page, nil
}

// readPlaces leaves out the jobs that have ended, or ceased to match, since they were chosen.
func readPlaces[T any](ctx context.Context, s *Store, kind string, q Query, places []place, read func(*Job) (T, bool, error)) ([]T, error) {
	labeler := s.kindStream(kind).labeler
	items, kept := make([]T, len(places)), make([]bool, len(places))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(readsAtOnce)
	for i, p := range places {
		group.Go(func() error {
			j, err := s.read(ctx, kind, address{p.Queue, p.Key})
			if errors.Is(err, ErrNotFound) {
				return nil
			} else if err != nil {
				return err
			}
			if l := labeler.ofState(j.State); l != nil && q.fitOf(l.tags).listed {
				items[i], kept[i], err = read(&j)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	found := items[:0]
	for i, item := range items {
		if kept[i] {
			found = append(found, item)
		}
	}
	return found, nil
}
