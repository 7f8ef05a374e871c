//go:build linux && fleet

package fleettest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/streams"
)

const probeEvery = 100 * time.Millisecond

// prober keeps looking up verdicts that callers were given earlier.
type prober struct {
	// stop returns when every look-up has ended.
	stop func()

	mu     sync.Mutex
	counts tally
	wrong  []error
}

// tally counts look-ups. Those that met a dead or frozen ingest are neither found nor refused.
type tally struct{ asked, found, refused int }

func startProber(t testing.TB, l *load) *prober {
	p, began := &prober{}, l.since(time.Time{})[0].started
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for n, tick := 0, time.Tick(max(probeEvery, 2*time.Second/time.Duration(*rate))); ctx.Err() == nil; n++ {
			<-tick
			age := rand.N(time.Since(began))
			switch n % 3 {
			case 1: // the trim is about to take it, or just has
				age = history.Window + rand.N(history.Window/2)
			case 2: // it is among the first to be trimmed, however far faults have held the trim back
				age = time.Since(began) - rand.N(2*time.Second)
			}
			if told := l.toldBefore(time.Now().Add(-age)); told != nil {
				running.Go(func() { p.probe(l.urls[n%len(l.urls)], l.key, *told) })
			}
		}
	})
	p.stop = func() { cancel(); running.Wait() }
	t.Cleanup(p.stop)
	return p
}

func lookUp(url, key, id string) (streams.Verdict, error) {
	return getJSON[streams.Verdict](url+"/v1/verifications/"+id, key)
}

// follows fails unless got is the verdict that was told, or a later revision.
func follows(got, told streams.Verdict) error {
	if got.ID == told.ID && got.Revision > told.Revision || sameVerdict(got, told) {
		return nil
	}
	return fmt.Errorf("got\n%+v\nafter\n%+v", got, told)
}

func (p *prober) probe(url, key string, told streams.Verdict) {
	got, err := lookUp(url, key, told.ID)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.asked++
	switch statusOf(err) {
	case 0:
		return
	case http.StatusServiceUnavailable:
		p.counts.refused++
		return
	case http.StatusOK:
		p.counts.found++
		err = follows(got, told)
	}
	if err != nil {
		p.wrong = append(p.wrong, fmt.Errorf("%s, at %s: %w", told.ID, time.Now().Format("15:04:05.000"), err))
	}
}

func (p *prober) tally() tally {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts
}

// check is for after stop.
func (p *prober) check(t *testing.T) {
	t.Logf("of %d look-ups of earlier verdicts, %d got a 200 and %d a 503", p.counts.asked, p.counts.found, p.counts.refused)
	if p.counts.found == 0 {
		t.Error("none was found")
	}
	if len(p.wrong) > 0 {
		t.Errorf("%d got a wrong answer, among them\n%v", len(p.wrong), errors.Join(p.wrong[:min(len(p.wrong), 5)]...))
	}
}
