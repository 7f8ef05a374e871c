package jobs

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/fuseline/fuseline/internal/bus/bustest"
)

func TestAFullKindEvictsItsOldestSpareJobs(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		store := NewStore(bustest.NewServer(t).Connect())
		store.limit = 5
		store.EvictWhenFull(kind, func(j *Job) bool { return string(j.State) == "spare" })
		create := func(key, state string) error {
			return store.Create(t.Context(), Job{Kind: kind, Queue: key, Key: key, Due: inAWeek(), State: []byte(state)})
		}
		wantKeys := func(want ...string) {
			t.Helper()
			var got []string
			for j, err := range store.List(t.Context(), kind, "") {
				must(t, err)
				got = append(got, j.Key)
			}
			if slices.Sort(got); !slices.Equal(got, want) {
				t.Fatalf("the store has %v, want %v", got, want)
			}
		}
		must(t, create("a", "needed"))
		for _, key := range []string{"b", "c", "d", "e"} {
			must(t, create(key, "spare"))
		}
		wantErr(t, "a repeat", create("b", "needed"), ErrExists)
		must(t, create("f", "needed"))
		wantKeys("a", "c", "d", "e", "f")

		var rivals sync.WaitGroup
		for i := range 3 {
			rivals.Go(func() {
				if err := create(fmt.Sprint("g", i), "needed"); err != nil {
					t.Error(err)
				}
			})
		}
		rivals.Wait()
		wantErr(t, "with none to spare", create("h", "needed"), ErrFull)
		wantKeys("a", "f", "g0", "g1", "g2")
	})
}
