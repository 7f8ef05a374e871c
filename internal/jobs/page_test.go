package jobs

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus/bustest"
)

// labelOfTest reads a state such as "first 17 red". One that starts with "hidden" is not listed.
func labelOfTest(state []byte) (Label, bool) {
	var part, colour string
	var since int64
	_, _ = fmt.Sscan(string(state), &part, &since, &colour) // the tests write no other
	return Label{Tags: []string{part, colour}, First: part == "first", Since: time.Unix(since, 0)}, part != "hidden"
}

// paged is a process that asks for pages, and runs no job.
type paged struct {
	*process
	t *testing.T
}

func newPaged(t *testing.T, server *bustest.Server) paged {
	p := paged{newProcess(t, server.Connect()), t}
	p.LabelWith(kind, labelOfTest)
	return p
}

func (p paged) startRunner() {
	p.run(p.t, 1, func(context.Context, *Job) (bool, error) { return true, nil })
}

func (p paged) set(key int, part, colour string) {
	p.t.Helper()
	err := p.ModifyOrCreate(p.t.Context(), Job{Kind: kind, Key: strconv.Itoa(key)}, func(j *Job) error {
		j.Due, j.State = time.Now().Add(time.Hour), fmt.Append(nil, part, " ", key/3, " ", colour) // some share a time
		return nil
	})
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p paged) page(q Query) Page[int] {
	p.t.Helper()
	page, err := ReadPage(p.t.Context(), p.Store, kind, q, func(j *Job) (int, bool, error) {
		key, err := strconv.Atoi(j.Key)
		return key, true, err
	})
	if err != nil {
		p.t.Fatal(err)
	}
	return page
}

func TestAPageIsTheSameWithOrWithoutARunner(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	asker := newPaged(t, server)
	for key, state := range [][2]string{{"later", "red"}, {"first", "blue"}, {"hidden", "red"}, {"first", "red"}, {"later", "red"}, {"first", "red"}} {
		asker.set(3*key, state[0], state[1])
	}
	asker.set(9, "first", "red") // the order is not that of the writes
	check := func(with string) {
		for _, c := range []struct {
			match  [][]string
			want   []int
			counts map[string]int
		}{
			{[][]string{nil, nil}, []int{3, 9, 15, 0}, map[string]int{"first": 3, "later": 2}},
			{[][]string{nil, {"red"}}, []int{9, 15, 0, 12}, map[string]int{"first": 2, "later": 2}},
			{[][]string{{"later"}, {"red", "blue"}}, []int{0, 12}, map[string]int{"first": 3, "later": 2}},
			{[][]string{nil, {"green"}}, nil, nil},
		} {
			page := asker.page(Query{Match: c.match, Limit: 4})
			if more := page.Next.String() != ""; !slices.Equal(page.Items, c.want) || !maps.Equal(page.Counts, c.counts) || more != (c.match[1] == nil) {
				t.Errorf("with %s, %q gives %+v; want %v and %v", with, c.match, page, c.want, c.counts)
			}
		}
	}
	check("no runner")
	newPaged(t, server).startRunner()
	if _, answered := asker.askRunners(t.Context(), kind, Query{Limit: 1}); !answered {
		t.Fatal("the runner does not answer")
	}
	check("a runner")
}

func TestPagesSkipAndRepeatNothingWhileJobsChange(t *testing.T) {
	t.Parallel()
	server := bustest.NewServer(t)
	newPaged(t, server).startRunner()
	asker, dice := newPaged(t, server), rand.New(rand.NewPCG(1, 0))
	const count = 120
	first := map[int]bool{}
	part := func(key int) string { return map[bool]string{true: "first", false: "later"}[first[key]] }
	for key := range count {
		first[key] = dice.IntN(2) == 0
		asker.set(key, part(key), "red")
	}

	seen, ended, moved := map[int]int{}, map[int]bool{}, map[int]bool{}
	for after, added := "", count; ; added++ {
		cursor, ok := ParseCursor(after)
		if !ok {
			t.Fatalf("the cursor %q is refused", after)
		}
		page := asker.page(Query{After: cursor, Limit: 7})
		for _, key := range page.Items {
			if seen[key]++; ended[key] {
				t.Errorf("job %d is listed after its end", key)
			}
		}
		if after = page.Next.String(); after == "" {
			break
		}
		asker.set(added, "first", "red")
		for i := range 6 {
			switch key := dice.IntN(count); {
			case ended[key]:
			case i == 0:
				j, err := asker.Get(t.Context(), kind, "", strconv.Itoa(key))
				if err != nil || asker.delete(t.Context(), j) != nil {
					t.Fatalf("job %d cannot be ended: %v", key, err)
				}
				ended[key] = true
			case i < 4 && !moved[key]:
				first[key], moved[key] = !first[key], true
				fallthrough
			default:
				asker.set(key, part(key), "red")
			}
		}
	}
	for key := range count {
		if seen[key] > 1 || seen[key] == 0 && !ended[key] {
			t.Errorf("job %d is listed %d times (moved: %t)", key, seen[key], moved[key])
		}
	}
}

func TestAnIndexThatIsBeingRebuiltGivesNoPageAndNoCount(t *testing.T) {
	w := &worker{index: &index{queues: map[string]*queue{}}}
	w.index.markLoaded()
	w.index.forget()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if w.index.countByOwner() != nil || w.catchUp(ended) {
		t.Error("the index answers before it has read the stream again")
	}
}

func TestOnlyAWholeCursorIsRead(t *testing.T) {
	a := addressOf("", "key")
	cursor := Cursor{Began: 7, Last: place{Part: 2, Since: -5, Queue: a.queue, Key: a.key}}
	text := cursor.String()
	if got, ok := ParseCursor(text); !ok || got != cursor {
		t.Errorf("%+v is read as %+v", cursor, got)
	}
	for length := 1; length < len(text); length++ {
		if _, ok := ParseCursor(text[:length]); ok {
			t.Errorf("the first %d characters pass for a cursor", length)
		}
	}
}
