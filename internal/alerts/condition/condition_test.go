package condition

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/records"
)

func TestAChangeCountsOnceItHasLasted(t *testing.T) {
	start := time.Date(2026, 1, 2, 3, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		wait time.Duration
		seen string // one observation a second: x is present
		want []string
	}{
		{0, ".xx..x", []string{"1s: true since 1s", "3s: false since 3s", "5s: true since 5s"}},
		{2 * time.Second, "xx.xx.", nil},
		{2 * time.Second, "x.xxxx..x...", []string{"4s: true since 2s", "11s: false since 9s"}},
	} {
		var tracker Tracker
		var got []string
		for i, seen := range c.seen {
			now := start.Add(time.Duration(i) * time.Second)
			if at, changed := tracker.Observe(now, seen == 'x', c.wait); changed {
				got = append(got, fmt.Sprintf("%v: %t since %v", now.Sub(start), tracker.Firing, at.Sub(start)))
				if tracker.Since.Equal(at) != tracker.Firing {
					t.Errorf("%s: Since is %v after %s", c.seen, tracker.Since, got)
				}
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s with a wait of %v: got %q, want %q", c.seen, c.wait, got, c.want)
		}
	}
}

func TestASetGivesOnlyWhatStartedOrEnded(t *testing.T) {
	before, after := Set{}, Set{}
	before.Add(records.Condition{Key: "lasts", Firing: true, Summary: "old text"})
	before.Add(records.Condition{Key: "ends", Firing: true, Summary: "old text"})
	before.Add(records.Condition{Key: "never fired"})
	after.Add(records.Condition{Key: "lasts", Firing: true, Summary: "new text"})
	after.Add(records.Condition{Key: "starts", Firing: true, Summary: "new text"})
	var got []string
	for _, c := range before.ChangesTo(after) {
		got = append(got, fmt.Sprintf("%s %t %s", c.Key, c.Firing, c.Summary))
	}
	if want := []string{"starts true new text", "ends false old text"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
