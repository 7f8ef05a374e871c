//go:build linux && fleet

package fleettest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/internal/verdicts"
	"github.com/fuseline/fuseline/streams"
)

// search asks once for the newest verdict.
func search(url, key string) error {
	_, err := send(http.MethodPost, url+"/v1/history/search", key, `{"limit": 1}`)
	return err
}

// awaitTrimmed returns once only the archives have an id.
func (tr *trial) awaitTrimmed(id string) {
	// After an upgrade, the first trim waits for a minute.
	awaitFor(tr.t, 2*patience, id+" to leave the verdict stream", func() error {
		ctx, cancel := context.WithTimeout(tr.t.Context(), time.Second)
		defer cancel()
		stream, err := tr.observer.JS.Stream(ctx, bus.StreamVerdicts)
		if err == nil {
			_, err = stream.GetLastMsgForSubject(ctx, bus.VerdictSubject(verdicts.Key(tenant, id)))
		}
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil
		}
		return errors.Join(errors.New("it may still be there"), err)
	})
}

// archivedID is the load's oldest, once only the archives have it.
func (tr *trial) archivedID() string {
	id := tr.load.toldBefore(time.Time{}).ID
	tr.awaitTrimmed(id)
	return id
}

// historyAnswers fails unless each ingest gives this status to a search, and to a look-up of id.
func (tr *trial) historyAnswers(id string, status int) error {
	for _, url := range tr.load.urls {
		if _, err := lookUp(url, tenantKey, id); statusOf(err) != status {
			return errors.Join(fmt.Errorf("a look-up of %s got status %d, want %d", id, statusOf(err), status), err)
		}
		if err := search(url, tenantKey); statusOf(err) != status {
			return errors.Join(fmt.Errorf("a search got status %d, want %d", statusOf(err), status), err)
		}
	}
	return nil
}

func (tr *trial) awaitHistory(id, when string) {
	took := await(tr.t, "history "+when, func() error { return tr.historyAnswers(id, http.StatusOK) })
	tr.t.Logf("%s, both ingests had answered from history within %s", when, seconds(took))
}

// wantNoHistory lasts for some of an archivist's attempts to join, which come each second.
func (tr *trial) wantNoHistory(id, when string) {
	for from := time.Now(); time.Since(from) < 3*time.Second; time.Sleep(probeEvery) {
		if err := tr.historyAnswers(id, http.StatusServiceUnavailable); err != nil {
			tr.t.Errorf("%s: %v", when, err)
			return
		}
	}
}

// withHistoryServed adds to the fault of one archivist that the other must answer meanwhile.
func (tr *trial) withHistoryServed(f fault) fault {
	return fault{name: f.name, aim: f.aim, strike: func() func() {
		id := tr.archivedID()
		heal := f.strike()
		tr.awaitHistory(id, "with one archivist away")
		return heal
	}}
}

// loseArchivists kills one and then the other, and starts the first again with an
// empty folder. It must wait for its peer, and end up with all that the peer has.
func (tr *trial) loseArchivists() fault {
	return fault{name: "kill both archivists, and empty one", aim: roleAim, strike: func() func() {
		id, emptied := tr.archivedID(), pick(tr.random, tr.archivists...)
		peer := except(tr.archivists, emptied)[0]
		emptied.kill()
		tr.awaitHistory(id, "with one archivist killed")
		tr.load.recovery(tr.t, time.Now())

		peer.kill()
		from := time.Now()
		tr.wantNoHistory(id, "with both archivists killed")
		if err := os.RemoveAll(tr.dataDir(emptied)); err != nil {
			tr.t.Fatal(err)
		}
		emptied.start()
		await(tr.t, emptied.name+" to say that it needs a peer", func() error {
			if err := emptied.ready(); err == nil || !strings.Contains(err.Error(), "no other archivist answers") {
				return errors.Join(errors.New("/readyz does not"), err)
			}
			return nil
		})
		tr.wantNoHistory(id, "with only an empty archivist")
		if err := unready(emptied); err != nil {
			tr.t.Errorf("%s has no history: %v", emptied.name, err)
		}
		tr.wantNoFailures(from, "the lack of an archivist")

		from = time.Now()
		peer.start()
		tr.awaitHistory(id, "with the peer started again")
		awaitReady(tr.t, emptied)
		tr.t.Logf("%s had copied it and was ready %s after that start", emptied.name, seconds(time.Since(from)))

		peer.kill()
		tr.awaitHistory(id, "with only the copy")
		tr.checkFeedFromTheStart()
		return peer.start
	}}
}

// checkFeedFromTheStart wants a new reader to get just what the follower has had.
func (tr *trial) checkFeedFromTheStart() {
	ctx, cancel := context.WithTimeout(tr.t.Context(), patience)
	defer cancel()
	want := tr.follower.feed()
	var got []streams.Verdict
	for page, err := range tr.load.clients[clientOverHTTP].Feed(ctx, streams.Feed{Limit: streams.MaxPageLimit}) {
		if err != nil {
			tr.t.Fatalf("the feed ended after %d of %d revisions: %v", len(got), len(want), err)
		}
		if got = append(got, page.Verdicts...); len(got) >= len(want) {
			break
		}
	}
	if !slices.EqualFunc(got[:len(want)], want, sameVerdict) {
		tr.t.Errorf("a second reading of the feed differs in its first %d revisions", len(want))
	}
	tr.t.Logf("the feed was read again from its start: %d revisions", len(want))
}

const (
	// frozenFor is long enough for a verdict to be decided by another fuser, and trimmed.
	frozenFor = history.Window + 20*time.Second
	// No other request is about this country.
	frozenPrefix  = "+336123456"
	frozenCountry = "FR"
)

// freezeFuser stops a fuser while it waits for providers. It wakes when another's
// verdicts have left the stream, so compare-and-set cannot refuse its own. Each
// SIM's state is reversed meanwhile, so that the two disagree.
func (tr *trial) freezeFuser(p *process) fault {
	return fault{name: fmt.Sprintf("freeze %s for %v", p.name, frozenFor), aim: roleAim, strike: func() func() {
		requests := make([]streams.Request, 12)
		setSIMs := func(swappedHalf int) {
			for i, r := range requests {
				var n sim.Number
				if i*2/len(requests) == swappedHalf {
					n.SwappedAgo = time.Hour
				}
				tr.sim.SetNumber(r.Phone, n)
			}
		}
		for i := range requests {
			requests[i] = streams.Request{ID: fmt.Sprint("frozen-", i), Phone: fmt.Sprintf("%s%02d", frozenPrefix, i)}
		}
		setSIMs(0)
		tr.sim.Set(sim.All, frozenCountry, sim.Behaviour{Hang: true})
		for _, r := range requests {
			if e := tr.load.sendOnce(entry{way: onceAsync, request: r}, tenantKey, tr.load.urls[0]); e.promise != stored {
				tr.t.Fatalf("%s got status %d: %v", r.ID, e.status, e.err)
			}
		}
		await(tr.t, "their calls", func() error {
			if calls := tr.sim.Calls(sim.Twilio, frozenCountry); calls < len(requests) {
				return fmt.Errorf("there are %d", calls)
			}
			return nil
		})
		p.signal(syscall.SIGSTOP)
		frozen := time.Now()
		tr.sim.Clear(sim.All, frozenCountry)
		time.Sleep(time.Second) // the answers are in its sockets, and its requests not yet given to another
		setSIMs(1)
		time.Sleep(time.Until(frozen.Add(frozenFor)))

		var inHand []streams.Verdict
		for _, r := range requests {
			if tr.sim.CallsAbout(sim.Twilio, r.Phone) > 1 {
				tr.awaitTrimmed(r.ID)
				inHand = append(inHand, tr.awaitLookUp(r.ID))
			}
		}
		if inHand == nil {
			tr.t.Errorf("%s had none of the requests in hand", p.name)
		}
		return func() {
			p.signal(syscall.SIGCONT)
			awaitReady(tr.t, p)
			p.stop() // it first finishes what it has
			p.start()
			tr.checkFirstVerdictsStand(inHand)
		}
	}}
}

func (tr *trial) awaitLookUp(id string) (v streams.Verdict) {
	await(tr.t, "the verdict of "+id, func() (err error) {
		v, err = lookUp(tr.load.urls[0], tenantKey, id)
		return err
	})
	return v
}

// checkFirstVerdictsStand looks them up again. The feed and the webhooks are checked at the end.
func (tr *trial) checkFirstVerdictsStand(before []streams.Verdict) {
	revised := 0
	for _, told := range before {
		got := tr.awaitLookUp(told.ID)
		if err := follows(got, told); err != nil {
			tr.t.Errorf("a first verdict was replaced: %v", err)
		} else if got.Revision > told.Revision {
			if revised++; got.Decision != string(fusion.Deny) {
				tr.t.Errorf("only a veto may follow the verdict of %s: %+v", told.ID, got)
			}
		}
	}
	tr.t.Logf("it had %d of the requests in hand, and its vetoes revised %d of them", len(before), revised)
}
