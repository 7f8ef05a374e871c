//go:build linux && fleet

package fleettest

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
)

func (tr *trial) clockFaults() []kind {
	if runtime.GOARCH != "amd64" {
		tr.t.Log("LEFT OUT: skewed clocks, which need amd64")
		return nil
	}
	// Both are beyond the default deadline. Vendors refuse a signed token that is a minute out.
	skews := []time.Duration{2 * time.Second, -2 * time.Second, 20 * time.Second, -20 * time.Second}
	skewed := func(name string, victim func() *process, aim time.Duration) []fault {
		return each(skews, func(by time.Duration) fault { return tr.skewClock(name, victim, by, aim) })
	}
	return []kind{
		{"skew a fuser's clock", anyTime, skewed("fuser1", func() *process { return tr.fusers[0] }, roleAim)},
		{"skew an ingest's clock", anyTime, skewed("ingest1", func() *process { return tr.ingests[0] }, roleAim)},
		{"skew a node's clock", anyTime, skewed("the leader of "+bus.StreamLanes, func() *process { return tr.leaderOf(bus.StreamLanes) }, nodeAim)},
	}
}

// skewClock restarts a process with a wrong clock, and later with the right one.
func (tr *trial) skewClock(name string, victim func() *process, by, aim time.Duration) fault {
	return fault{name: fmt.Sprintf("skew the clock of %s by %v", name, by), aim: aim, strike: func() func() {
		p := victim()
		original, copied, from := p.args[0], tr.path("skewed"), time.Now()
		if err := copySkewed(original, copied, by); err != nil {
			tr.t.Fatal(err)
		}
		p.args[0] = copied
		p.stop()
		p.start()
		await(tr.t, p.name+" to tell the wrong time", func() error { return clockIsOut(p, by) })
		if slices.Contains(tr.nodes, p) {
			awaitReady(tr.t, p)
			tr.makeLeader(p, bus.StreamLanes, bus.StreamVerdicts, bus.StreamOutcomes, bus.StreamRecords)
		}
		skewed := time.Now()
		return func() {
			tr.awaitAlert(from, "^clock_skew")
			tr.wantCleanNumbersAllowed(skewed)
			p.args[0] = original
			p.restart()
			os.Remove(copied)
		}
	}}
}

// wantCleanNumbersAllowed leaves room for the odd lookup that misses its deadline.
func (tr *trial) wantCleanNumbersAllowed(since time.Time) {
	const enough = 30
	var clean, thin int
	await(tr.t, "verdicts about clean numbers", func() error {
		clean, thin = 0, 0
		for _, e := range tr.load.since(since) {
			if e.verdict != nil && swapSeenBy(e.request.Phone) == nil {
				if clean++; !allows(*e.verdict) {
					thin++
				}
			}
		}
		if clean < enough {
			return fmt.Errorf("there are %d", clean)
		}
		return nil
	})
	if thin > clean/10 {
		tr.t.Errorf("%d of %d clean numbers were not allowed", thin, clean)
	}
}

// clockIsOut reads the process's clock from the Date of a response, which is cut to the second.
func clockIsOut(p *process, by time.Duration) error {
	before := time.Now()
	resp, err := impatient.Get(p.readyURL)
	if err != nil {
		return err
	}
	resp.Body.Close()
	date, err := http.ParseTime(resp.Header.Get("Date"))
	if err == nil && (date.Before(before.Add(by).Truncate(time.Second)) || date.After(time.Now().Add(by))) {
		return fmt.Errorf("it says %v at %v", date, before)
	}
	return err
}

// copySkewed copies a Go program, so that the copy's time.Now is out by whole seconds.
// Its monotonic clock and its timers stay true, as on a host whose date is wrong.
//
// time.Now adds a constant to the system's seconds, to count from 1885 and not from 1970.
// Changing that takes no build, and the program needs no hook for it.
func copySkewed(from, to string, by time.Duration) error {
	program := must(os.ReadFile(from))
	file := must(elf.NewFile(bytes.NewReader(program)))
	symbols, text := must(file.Symbols()), file.Section(".text")
	i := slices.IndexFunc(symbols, func(s elf.Symbol) bool { return s.Name == "time.Now" })
	if i < 0 {
		return errors.New(from + " has no symbol time.Now")
	}
	code := program[symbols[i].Value-text.Addr+text.Offset:][:symbols[i].Size]
	epoch := -time.Date(1885, time.January, 1, 0, 0, 0, 0, time.UTC).Unix()
	constant := binary.LittleEndian.AppendUint32(nil, uint32(epoch))
	at := bytes.Index(code, constant)
	if at < 0 || bytes.Count(code, constant) != 1 {
		return errors.New("this version of Go compiles time.Now in another way")
	}
	binary.LittleEndian.PutUint32(code[at:], uint32(epoch+int64(by/time.Second)))

	// A child that another seed forked now would keep the file open, and so "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(to, program, 0o700)
}
