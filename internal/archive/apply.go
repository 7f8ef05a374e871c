package archive

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/history"
	life "github.com/fuseline/fuseline/internal/verification"
	"github.com/fuseline/fuseline/internal/wire"
	"github.com/fuseline/fuseline/streams"
)

// Applied is what was unusual in a batch.
type Applied struct {
	// Duplicates counts the revisions that met a different one under their key and
	// number, and the ids that were used again for another request.
	Duplicates int
	// Unreadable counts the revisions that were skipped for their JSON.
	Unreadable int
	// Promoted are the revisions that the archive made of vetoes, and denials by a rule, that lost such a race.
	Promoted []history.Revision
}

// Apply stores events, in the stream's order, with position, which is the caller's
// own record of how far it has read. It does not sync. After an error or a crash, apply
// the events after [Archive.Position] again.
//
// It writes one batch, unless erasures remove so many thousands that this would not fit
// in memory. The position is then in the last batch, and a replay skips what is done.
func (a *Archive) Apply(events []history.Event, position []byte) (applied Applied, _ error) {
	for more := true; more; more = len(events) > 0 {
		err := a.write(func(c *change) error {
			for ; len(events) > 0; events = events[1:] {
				if done, err := c.apply(events[0], &applied); !done || err != nil {
					c.state.Partial = true
					return err
				}
			}
			c.state.Position = bytes.Clone(position)
			return nil
		})
		if err != nil {
			return Applied{}, fmt.Errorf("apply events to the archive: %w", err)
		}
	}
	return applied, nil
}

func (c *change) apply(e history.Event, applied *Applied) (done bool, err error) {
	if c.state.Partial && !markOf(e).isAfter(mark{c.state.Seq, c.state.Place}) {
		return true, nil
	}
	if e.Erasure != nil {
		if _, done, err := c.erase(*e.Erasure, e.Time); !done || err != nil {
			return false, err
		}
	}
	c.state.Partial = false
	c.state.advance(e.Seq, e.Time)
	switch {
	case e.Revision != nil:
		err = c.revise(e, applied)
	case e.Feedback != nil:
		err = c.addFeedback(*e.Feedback, e.Time)
	case e.Note != nil:
		err = c.addNote(e.Note, e.Time)
	case e.LateCost != nil:
		err = c.addLateCost(e)
	}
	return true, err
}

// arrival is a revision that is being applied.
type arrival struct {
	record
	event   mark
	summary summary
	key     digest
	person  person
}

func (c *change) revise(e history.Event, applied *Applied) error {
	revision, now := e.Revision, e.Time
	s, err := summarize(revision.JSON)
	if err != nil {
		applied.Unreadable++
		return nil //nolint:nilerr // one bad message must not stop the stream
	}
	in := &arrival{
		record: record{Revision: *revision, place: c.state.Place, stored: nanos(now)},
		event:  markOf(e), summary: s, key: c.sum(revision.Key), person: c.person(s.Tenant, s.Phone, s.Account),
	}
	holder, err := c.holder(in.key)
	if err != nil {
		return err
	}
	var kept []record
	if holder != nil && !c.expired(holder, now) {
		if kept, err = c.records(holder); err != nil {
			return err
		}
	}
	continues := kept != nil && kept[0].BodyHash == in.BodyHash && holder.tenant == s.Tenant
	if erased, err := c.isErased(in, continues, now); erased || err != nil {
		return err
	}
	switch {
	case kept == nil:
		c.begin(in, holder)
		return c.adoptEarlyFeedback(in, now)
	case continues:
		return c.follow(in, holder, kept, applied)
	default:
		applied.Duplicates++
		// A request that came after the standing one was stored got in only because no
		// archivist could say that its id was taken. An earlier one lost a race.
		if s.Revision == 1 && (in.Received.IsZero() || nanos(in.Received) > kept[0].stored) {
			c.begin(in, holder)
		}
	}
	return nil
}

// begin starts a verification, which takes the key from its holder if there is one.
func (c *change) begin(in *arrival, holder *verification) {
	if holder != nil {
		holder.Displaced = true
		c.setHead(holder)
	}
	in.first = in.place
	c.filter.add(in.key)
	c.setEntry(in.key.key(keyPrefix), indexEntry{tenant: in.summary.Tenant, first: in.first})
	c.store(in)
	t := c.tenant(in.summary.Tenant)
	t.Verifications++
	t.addDelay(nanos(in.summary.DecidedAt), in.place)
}

// store writes a record. Each revision is indexed, in case only a later one names the account.
func (c *change) store(in *arrival) {
	entry := indexEntry{tenant: in.summary.Tenant}
	if in.person.account != (digest{}) {
		c.setEntry(in.person.account.keyAt(accountPrefix, in.first), entry)
		entry.account = in.person.account[:accountBytes]
		c.set(pairKey(in.person.phone, entry.account, in.first), nil)
	}
	if in.person.phone != (digest{}) {
		c.setEntry(in.person.phone.keyAt(phonePrefix, in.first), entry)
	}
	c.buf = in.append(c.buf[:0])
	c.set(recordKey(entry.tenant, in.place), c.buf)
}

// follow adds a revision to a verification, unless its number is taken: the first stands.
// Nor may it loosen a final one. Only a repeat that was decided afresh, and then rechecked
// or settled, can try that.
func (c *change) follow(in *arrival, x *verification, kept []record, applied *Applied) error {
	var latest summary
	var findings []string
	vetoed := false
	for _, r := range kept {
		if bytes.Equal(r.JSON, in.JSON) {
			return nil
		}
		var err error
		if latest, err = summarize(r.JSON); err != nil {
			return err
		}
		findings, vetoed = append(findings, latest.Findings...), vetoed || latest.Status == string(fusion.Vetoed)
	}
	decision := fusion.Decision(in.summary.Decision)
	loosens := latest.Final && fusion.Stricter(decision, fusion.Decision(latest.Decision)) != decision
	if in.summary.Revision <= latest.Revision || loosens {
		applied.Duplicates++
		newVeto := in.summary.Status == string(fusion.Vetoed) && (!vetoed || addsTo(findings, in.summary.Findings))
		newDenial := decision == fusion.Deny && latest.Decision != string(fusion.Deny) &&
			in.summary.Status == string(fusion.Flagged) && addsTo(latest.Rules, in.summary.Rules)
		if !newVeto && !newDenial {
			c.charge(x, in.Cost, in.event) // its calls were paid for all the same
			return nil
		}
		var ok bool
		if in.JSON, ok = promote(in.JSON, kept[len(kept)-1].JSON); !ok {
			applied.Unreadable++
			return nil
		}
		applied.Promoted = append(applied.Promoted, in.Revision)
		x.Charged = in.event // its record has the cost
	}
	in.first = x.first
	c.store(in)
	x.Later = append(x.Later, in.place)
	c.setHead(x)
	return nil
}

func addsTo(known, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(known, name) })
}

// promote makes the revision after latest from bad news that lost its own number.
func promote(loser, latest []byte) (_ []byte, ok bool) {
	var v, standing streams.Verdict
	if json.Unmarshal(loser, &v) != nil || json.Unmarshal(latest, &standing) != nil {
		return nil, false
	}
	v.Revision, v.Cause = standing.Revision+1, life.CauseLateAnswer
	if standing.Status == string(fusion.Vetoed) {
		v.Status = standing.Status
	}
	v.Findings = append(v.Findings, standing.Findings...)
	slices.Sort(v.Findings)
	v.Findings = slices.Compact(v.Findings)
	v.Rules = slices.Compact(slices.Sorted(slices.Values(append(v.Rules, standing.Rules...))))
	v.Decision = string(fusion.Stricter(fusion.Decision(v.Decision), fusion.Decision(standing.Decision)))
	switch {
	case v.Decision != string(fusion.Hold):
		v.Final, v.HeldUntil = true, time.Time{}
	case standing.Decision == string(fusion.Hold):
		v.Final, v.HeldUntil = standing.Final, standing.HeldUntil
	}
	promoted, err := wire.Marshal(&v)
	return promoted, err == nil
}
