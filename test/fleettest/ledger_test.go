//go:build linux && fleet

package fleettest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/breakers"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
	"github.com/fuseline/fuseline/internal/sim"
	"github.com/fuseline/fuseline/streams"
)

// readAll hands over every message that a stream holds now.
func readAll(t testing.TB, b *bus.Bus, f bus.Following) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	f.CaughtUp = cancel
	if err := b.Follow(ctx, f); err != nil || !errors.Is(ctx.Err(), context.Canceled) {
		t.Fatalf("read %s: %v, %v", f.Stream, err, ctx.Err())
	}
}

func awaitEmptyLanes(t testing.TB, b *bus.Bus) {
	t.Helper()
	for _, name := range []string{bus.StreamLanes, bus.StreamLanesP0} {
		await(t, name+" to drain", func() error {
			stream, err := b.JS.Stream(t.Context(), name)
			if err == nil && stream.CachedInfo().State.Msgs > 0 {
				return fmt.Errorf("%d requests wait", stream.CachedInfo().State.Msgs)
			}
			return err
		})
	}
}

// checkVerdicts holds the feed to what each caller was told, and returns the
// first verdicts by id.
func checkVerdicts(t *testing.T, f *follower, l *load) map[string]streams.Verdict {
	awaitEmptyLanes(t, f.bus)
	first, denied := map[string]streams.Verdict{}, map[string]bool{}
	for _, v := range f.check(t) {
		if v.Phone == swappedNumber && allows(v) {
			t.Errorf("%s: a swapped SIM was allowed: %+v", v.ID, v)
		}
		if denied[v.ID] && !denies(v) {
			t.Errorf("%s: a denial was taken back: %+v", v.ID, v)
		}
		if denied[v.ID] = denies(v); v.Revision == 1 {
			first[v.ID] = v
		}
	}

	counts := map[promise]int{}
	for _, e := range l.since(time.Time{}) {
		counts[e.promise]++
	}
	t.Logf("%d requests were accepted, %d refused and %d left unsettled; %d have a verdict",
		counts[stored], counts[notStored], counts[unsettled], len(first))
	if counts[stored] == 0 {
		t.Error("nothing was accepted")
	}
	for fault, wrong := range map[string]func(entry, streams.Verdict) bool{
		"accepted, but have no verdict": func(e entry, v streams.Verdict) bool { return e.promise == stored && v.ID == "" },
		"refused, but have a verdict":   func(e entry, v streams.Verdict) bool { return e.promise == notStored && v.ID != "" },
		"answered with another first verdict than the stored one": func(e entry, v streams.Verdict) bool {
			return e.verdict != nil && e.verdict.Revision == 1 && !sameVerdict(*e.verdict, v)
		},
	} {
		if err := l.failures(time.Time{}, func(e entry) bool { return wrong(e, first[e.request.ID]) }); err != nil {
			t.Errorf("%s: %v", fault, err)
		}
	}
	return first
}

func allows(v streams.Verdict) bool { return v.Decision == string(fusion.Allow) }
func denies(v streams.Verdict) bool { return v.Decision == string(fusion.Deny) }

func sameVerdict(a, b streams.Verdict) bool {
	return string(must(json.Marshal(a))) == string(must(json.Marshal(b)))
}

func getJSON[T any](url, token string) (value T, err error) {
	body, err := get(url, token)
	if err == nil {
		err = json.Unmarshal([]byte(body), &value)
	}
	return value, err
}

func (tr *trial) operatorURL(path string) string {
	return "http://" + tr.fusers[0].host + adminPort + "/admin/v1/" + path
}

// checkDeliveries wants a webhook or a dead letter for each revision in the feed.
func (tr *trial) checkDeliveries(t *testing.T) {
	feed := tr.follower.feed()
	dead := tr.awaitDeliveries(t, feed...)
	for _, id := range tr.receiver.contradicted() {
		t.Errorf("revision %d of %s was delivered as two different verdicts", id.number, id.id)
	}
	t.Logf("of %d revisions, %d are dead letters, and the rest were delivered", len(feed), dead)
}

// awaitDeliveries returns how many of the revisions have only a dead letter.
func (tr *trial) awaitDeliveries(t testing.TB, revisions ...streams.Verdict) (dead int) {
	t.Helper()
	await(t, "a delivery or a dead letter for each revision", func() error {
		list, err := getJSON[struct{ Deliveries []struct{ Event string } }](tr.operatorURL("webhooks/dead-letters?limit=1000"), operatorToken)
		if err != nil {
			return err
		}
		letters := map[string]int{}
		for _, letter := range list.Deliveries {
			letters[letter.Event]++
		}
		dead = 0
		var missing []revisionID
		for _, v := range revisions {
			switch {
			case tr.receiver.has(v):
			case letters[v.ID] > 0:
				letters[v.ID]--
				dead++
			default:
				missing = append(missing, idOf(v))
			}
		}
		if missing != nil {
			return fmt.Errorf("%d have neither, such as revision %d of %s", len(missing), missing[0].number, missing[0].id)
		}
		return nil
	})
	return dead
}

func (tr *trial) awaitBreakersClosed() {
	awaitFor(tr.t, 2*patience, "every breaker to close", func() error { // the default cooldown is half of patience
		list, err := tr.breakers()
		for _, b := range list {
			if b.State != health.Closed {
				return fmt.Errorf("%v is %s", b.Key, b.State)
			}
		}
		return err
	})
}

func (tr *trial) breakers() ([]breakers.Breaker, error) {
	list, err := getJSON[struct{ Breakers []breakers.Breaker }](tr.operatorURL("breakers"), operatorToken)
	return list.Breakers, err
}

// audited gives the fields of the audit log's records of one type.
func audited[T any](tr *trial, recordType string) (all []T, err error) {
	export := tr.path("audit.jsonl")
	if out, err := tr.command("audit", "export", "--out", export).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("export the audit log: %w: %s", err, out)
	}
	for line := range bytes.Lines(must(os.ReadFile(export))) {
		var head struct{ Type string }
		var fields T
		if json.Unmarshal(line, &head) == nil && head.Type == recordType {
			err = errors.Join(err, json.Unmarshal(line, &fields))
			all = append(all, fields)
		}
	}
	return all, err
}

// checkAuditLog has the shipped verifier judge the log against a checkpoint
// from before the faults, and then follows each breaker through it.
func (tr *trial) checkAuditLog(t *testing.T) {
	latest := map[health.Key]records.Transition{}
	readAll(t, tr.observer, bus.Following{
		Stream: bus.StreamRecords, Subjects: []string{bus.SubjectTransitions},
		Handle: func(msg bus.Message) error {
			var record bus.Record
			var r records.Transition
			err := errors.Join(bus.RecordFormat.Decode(msg.Header, msg.Data, &record), json.Unmarshal(record.Fields, &r))
			latest[health.Key{Provider: r.Provider, Country: r.Country}] = r
			return err
		},
	})
	flapping := flappingBreaker()
	if latest[flapping].Generation == 0 {
		t.Fatalf("%v never opened, so there is nothing to check", flapping)
	}

	export := tr.path("audit.jsonl")
	await(t, "the auditor to catch up", func() error {
		tr.cli("audit", "export", "--out", export, "--checkpoint", tr.path("checkpoint"))
		tr.states = followBreakers(t, string(must(os.ReadFile(export))))
		for key, r := range latest {
			if uint64(len(tr.states[key])) != r.Generation {
				return fmt.Errorf("%v is at generation %d, and in the log at %d", key, r.Generation, len(tr.states[key]))
			}
		}
		return nil
	})
	tr.cli("audit", "verify", export, "--key", strings.TrimSpace(tr.cli("audit", "key")), "--checkpoint", tr.path("checkpoint"))
	if losses, err := audited[records.StorageLoss](tr, records.TypeStorageLoss); err != nil || losses != nil {
		t.Errorf("no fault so far should lose data, but the log has %+v (%v)", losses, err)
	}
	t.Logf("the log verifies, and holds each of %d transitions once", latest[flapping].Generation)
	tr.wantNoHealthyBreakerOpened(t)
}

func (tr *trial) wantNoHealthyBreakerOpened(t *testing.T) {
	transitions, err := audited[struct {
		At time.Time `json:"occurred_at"`
		records.Transition
	}](tr, records.TypeTransition)
	if err != nil || len(transitions) == 0 {
		t.Fatalf("the log gave %d transitions (%v)", len(transitions), err)
	}
	for _, r := range transitions {
		switch key := (health.Key{Provider: r.Provider, Country: r.Country}); {
		case key == flappingBreaker() || r.To != health.Open:
		case r.Origin == health.CauseSlow && r.At.Before(tr.upgraded): // the first release goes by the P95 of a small sample
			t.Logf("a release's fuser opened %v by %s", key, r.Origin)
		default:
			t.Errorf("%v opened, by %s, though its provider was healthy", key, r.Origin)
		}
	}
}

// breakerStates has the state that each breaker entered at generation 1, 2 and so on.
type breakerStates map[health.Key][]health.State

func (h breakerStates) at(key health.Key, generation uint64) health.State {
	if generation == 0 || generation > uint64(len(h[key])) {
		return health.Closed
	}
	return h[key][generation-1]
}

// followBreakers fails unless each breaker's generations count up from 1, and
// each transition starts where the one before it ended.
func followBreakers(t *testing.T, export string) breakerStates {
	h := breakerStates{}
	for line := range strings.Lines(export) {
		var head struct{ Type string }
		if err := json.Unmarshal([]byte(line), &head); err != nil || strings.Contains(head.Type, "gap") {
			t.Fatalf("the log has a gap or a bad line: %s", line)
		}
		var r records.Transition
		if head.Type != records.TypeTransition || json.Unmarshal([]byte(line), &r) != nil {
			continue
		}
		key := health.Key{Provider: r.Provider, Country: r.Country}
		last := uint64(len(h[key]))
		if r.Generation != last+1 || r.From != h.at(key, last) {
			t.Fatalf("%v: generation %d, %s, is followed by %s", key, last, h.at(key, last), line)
		}
		h[key] = append(h[key], r.To)
	}
	return h
}

// lease is one that a fuser made a call under. It was live from its claim
// until its outcome was stored or its term ran out.
type lease struct {
	health.Claim
	claimed, reported bus.Message
}

func (tr *trial) checkLeases(t *testing.T) {
	claims := map[uint64]*lease{}
	var used []*lease
	readAll(t, tr.observer, bus.Following{Stream: bus.StreamOutcomes, Handle: func(msg bus.Message) error {
		entry, err := breakers.DecodeEntry(msg)
		if claim := entry.Claim; claim != nil && claims[claim.Lease] == nil {
			claims[claim.Lease] = &lease{Claim: *claim, claimed: msg}
		}
		if entry.Report == nil {
			return err
		}
		for _, o := range entry.Report.Observations {
			switch l := claims[o.Lease]; {
			case o.Lease == 0: // not a probe
			case o.Result == health.Inconclusive: // no call, or none that counts
			case tr.states.at(o.Key, o.Generation) == health.Closed: // it closed before the claim, so this is a plain call
			case l == nil:
				t.Errorf("a probe of %v was made under a lease that nobody claimed", o.Key)
			case l.reported.Seq == 0:
				l.reported, used = msg, append(used, l)
			}
		}
		return err
	}})
	calls := len(used)
	used = tr.thatCounted(t, used)
	slices.SortFunc(used, func(a, b *lease) int { return int(a.claimed.Seq) - int(b.claimed.Seq) })
	previous := map[health.Key]*lease{}
	for _, l := range used {
		if p := previous[l.Key]; p != nil && l.claimed.Seq < p.reported.Seq && l.claimed.Time.Before(p.claimed.Time.Add(p.For)) {
			t.Errorf("%v: the leases claimed by entries %d and %d were live together", l.Key, p.claimed.Seq, l.claimed.Seq)
		}
		previous[l.Key] = l
	}
	if t.Logf("%d claims led to %d probes, of which %d counted", len(claims), calls, len(used)); len(used) == 0 {
		t.Error("there was no probe to check")
	}
}

// thatCounted keeps the probes that the audit log has a result of. While the health
// consumer lags, each fuser may probe without waiting for its lease, but only one may count.
func (tr *trial) thatCounted(t *testing.T, used []*lease) []*lease {
	probes, err := audited[struct {
		ID string `json:"record_id"`
		records.Probe
	}](tr, records.TypeProbe)
	if err != nil {
		t.Fatal(err)
	}
	counted := map[string]bool{}
	for _, p := range probes {
		counted[path.Base(p.ID)] = p.Result != health.ProbeExpired
	}
	return slices.DeleteFunc(used, func(l *lease) bool { return !counted[strconv.FormatUint(l.Lease, 16)] })
}

// checkLogs looks where faults are most likely to spill something.
func (tr *trial) checkLogs(t *testing.T) {
	private := []string{
		healthyNumber[3:], flappingPrefix[1:], swappedNumber[3:], frozenPrefix[1:], plantedPrefix[1:],
		tenantKey, newcomerKey, natsPassword, operatorToken, sim.Secret, "panic:",
	}
	private = append(private, worldPrefixes()...)
	for _, p := range tr.all {
		log := string(must(os.ReadFile(p.logFile)))
		for _, text := range private {
			if strings.Contains(log, text) {
				t.Errorf("the log of %s holds %q", p.name, text)
			}
		}
	}
}
