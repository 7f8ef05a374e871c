package loss

import (
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/bus/bustest"
	"github.com/fuseline/fuseline/internal/records"
)

func TestALostEndReachesToWhenItIsFoundWhoeverFindsIt(t *testing.T) {
	bustest.Simulate(t, func(t *testing.T) {
		s := newTable(t, bustest.NewServer(t).Connect(), "JOBS")
		oldest := time.Now()
		time.Sleep(10 * time.Second)
		read := time.Now()
		time.Sleep(time.Second)
		unread := time.Now() // a denial, say, that the follower had yet to read
		time.Sleep(time.Second)
		must(t, s.ReportGap(t.Context(), bus.StreamVerdicts, &records.Gap{Cause: records.GapRolledBack, After: read}, oldest))
		if cause, until := s.LostVerdicts(); cause != records.GapRolledBack || !until.After(unread) {
			t.Errorf("%s ends at %s, and a message of %s is lost", cause, until, unread)
		}
	})
}
