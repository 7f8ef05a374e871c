package lanes

import (
	"testing"
	"time"
)

func TestTimeLostToAnOutageSetsNoLimit(t *testing.T) {
	for _, told := range []bool{false, true} {
		now := time.Unix(1e9, 0)
		g := NewGate(now, tunedSLO, [Classes]int{1, 1, 1, 1})
		g.Seats(now, [Classes]int{999, 999, 999, 999}, false)
		admit := func(n int) (tickets []Ticket) {
			for range n {
				if ticket, why := g.Admit(now, Request{Class: P1, Awaited: true}); why == NotRefused {
					g.Started(now, ticket)
					tickets = append(tickets, ticket)
				}
			}
			return tickets
		}
		for range 3 { // requests start, and time out because no verdict is stored
			tickets := admit(40)
			now = now.Add(2 * time.Second)
			for _, ticket := range tickets {
				g.Finish(now, ticket, 2*time.Second, 0)
			}
			admit(8)
			now = now.Add(gatePeriod)
		}
		if g.Load(now); told {
			g.NoteOutage(now)
		}
		if admitted := len(admit(200)); told != (admitted == 200) || told != g.Stalled(now) {
			t.Errorf("told of the outage: %t; %d of 200 admitted; stalled: %t", told, admitted, g.Stalled(now))
		}
	}
}

func TestOnlyAWaitWithRoomAndNoStartsIsAStall(t *testing.T) {
	for _, c := range []struct {
		name          string
		free          int
		starts, stall bool
	}{
		{"nothing starts", 99, false, true},
		{"the seats are full", 0, false, false},
		{"others start", 99, true, false},
	} {
		now := time.Unix(1e9, 0)
		g := NewGate(now, tunedSLO, [Classes]int{1, 1, 1, 1})
		g.Seats(now, [Classes]int{c.free, c.free, c.free, c.free}, false)
		for range 10 {
			g.Admit(now, Request{Class: P1})
		}
		for range 5 {
			now = now.Add(gatePeriod)
			if ticket, _ := g.Admit(now, Request{Class: P1}); c.starts {
				g.Started(now, ticket)
			}
		}
		if g.Stalled(now) != c.stall || g.Stalled(now.Add(maxLinger)) {
			t.Errorf("%s: stalled is %t, and %t long after", c.name, g.Stalled(now), g.Stalled(now.Add(maxLinger)))
		}
	}
}
