package jobs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"time"
	"unique"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
)

// A job is stored on fl.jobs.KIND.QUEUE.KEY, with queue and key hashed:
//
//	Fl-Format: 1                 the job's Format
//	Fl-Due: 1767323045678        Unix milliseconds
//	Fl-Holder: ...               only while it runs
//	Fl-Renewed: 41               the holder's last revision; only if this is not it
//	Fl-Owner: ...                hashed; only if it has one
//	Fl-Waits-For: vonage/DE      once for each gate
//
//	{"queue":...,"key":...}
//	STATE
//
// Runners schedule by the headers alone. A release that does not know the last three
// drops them when it rewrites a job. That is harmless: the write counts as a
// renewal of any lease, and the job has no owner and runs at its due time.
//
// A finished job is replaced by a tombstone: an empty message without Fl-Due,
// which tells the runners that the job is gone and then expires. See census for what follows.
const (
	dueHeader      = "Fl-Due"
	holderHeader   = "Fl-Holder"
	renewedHeader  = "Fl-Renewed"
	ownerHeader    = "Fl-Owner"
	waitsForHeader = "Fl-Waits-For"
)

var errUnreadable = errors.New("cannot be read")

var tombstoneFormat = bus.Format{Name: "finished job", Newest: 1}

type envelope struct {
	Queue      string    `json:"queue"`
	Key        string    `json:"key"`
	Due        time.Time `json:"due"`
	Attempts   int       `json:"attempts,omitempty"`
	Failures   int       `json:"failures,omitempty"`
	Superseded bool      `json:"superseded,omitempty"`
}

// address is where a job is stored within its kind.
type address struct{ queue, key string }

func addressOf(queue, key string) address { return address{bus.Hash(queue), bus.Hash(key)} }

func streamName(kind string) string { return "JOBS_" + strings.ToUpper(kind) }

func subjectPrefix(kind string) string { return "fl.jobs." + kind + "." }

func (a address) subject(kind string) string { return subjectPrefix(kind) + a.queue + "." + a.key }

// PlaceOf is where a job is stored. A job that has just ended leaves a message there too.
func PlaceOf(kind, queue, key string) bus.Place {
	return bus.Place{Stream: streamName(kind), Subject: addressOf(queue, key).subject(kind)}
}

func parseAddress(kind, subject string) address {
	queue, key, _ := strings.Cut(strings.TrimPrefix(subject, subjectPrefix(kind)), ".")
	return address{queue, key}
}

// queueFilter matches the jobs of one queue, or of all when queue is empty.
func queueFilter(kind, queue string) string {
	if queue == "" {
		return subjectPrefix(kind) + ">"
	}
	return subjectPrefix(kind) + bus.Hash(queue) + ".*"
}

func (j *Job) subject() string { return addressOf(j.Queue, j.Key).subject(j.Kind) }

func (j *Job) hashedOwner() string {
	if j.Owner == "" {
		return j.ownerHash
	}
	return bus.Hash(j.Owner)
}

func encode(format bus.Format, j Job) (*nats.Msg, error) {
	msg, err := format.At(j.Format).Encode(j.subject(), envelope{j.Queue, j.Key, j.Due.UTC(), j.Attempts, j.failures, j.lease.superseded})
	if err != nil {
		return nil, fmt.Errorf("encode %s job: %w", j.Kind, err)
	}
	msg.Data = append(append(msg.Data, '\n'), j.State...)
	msg.Header.Set(dueHeader, strconv.FormatInt(ceilMilli(j.Due), 10))
	if j.lease.holder != "" {
		msg.Header.Set(holderHeader, j.lease.holder)
	}
	if j.lease.renewed != 0 {
		msg.Header.Set(renewedHeader, strconv.FormatUint(j.lease.renewed, 10))
	}
	if owner := j.hashedOwner(); owner != "" {
		msg.Header.Set(ownerHeader, owner)
	}
	for _, name := range j.WaitsFor {
		msg.Header.Add(waitsForHeader, name)
	}
	return msg, nil
}

func tombstone(j Job) *nats.Msg { return tombstoneAt(j.subject()) }

func tombstoneAt(subject string) *nats.Msg {
	msg := tombstoneFormat.NewMsg(subject, nil)
	msg.Header.Set(jetstream.MsgTTLHeader, bus.TombstoneTTL.String())
	return msg
}

func isTombstone(header nats.Header) bool { return header.Get(dueHeader) == "" }

func decode(format bus.Format, kind string, msg *jetstream.RawStreamMsg) (Job, error) {
	head, state, _ := bytes.Cut(msg.Data, []byte{'\n'})
	var e envelope
	version, err := format.Version(msg.Header)
	if err == nil {
		err = json.Unmarshal(head, &e)
	}
	if err != nil {
		return Job{}, fmt.Errorf("%s job %d %w: %w", kind, msg.Sequence, errUnreadable, err)
	}
	if len(state) == 0 {
		state = nil
	}
	held := parseLease(msg.Header)
	held.superseded = e.Superseded
	return Job{
		Kind: kind, Queue: e.Queue, Key: e.Key, Due: e.Due, Attempts: e.Attempts, State: state, Format: version, Revision: msg.Sequence,
		lease: held, failures: e.Failures,
		WaitsFor: msg.Header.Values(waitsForHeader), ownerHash: msg.Header.Get(ownerHeader),
	}, nil
}

func parseLease(header nats.Header) leaseState {
	l := leaseState{holder: header.Get(holderHeader)}
	if text := header.Get(renewedHeader); text != "" {
		l.renewed, _ = strconv.ParseUint(text, 10, 64) // if it is damaged, the write is a renewal
	}
	return l
}

// position is all that a runner remembers of one revision of a job.
type position struct {
	revision        uint64
	due             int64 // Unix milliseconds
	owner, waitsFor nameList
	renewal         uint64 // see Job.renewal
	gone            bool
}

func (p position) leased() bool { return p.renewal != 0 }

func (j *Job) position() position {
	return position{
		revision: j.Revision, due: ceilMilli(j.Due), renewal: j.renewal(),
		owner: nameListOf(j.hashedOwner()), waitsFor: nameListOf(j.WaitsFor...),
	}
}

func parsePosition(revision uint64, header nats.Header) position {
	due, err := strconv.ParseInt(header.Get(dueHeader), 10, 64)
	j := Job{Revision: revision, lease: parseLease(header)}
	return position{
		revision: revision, due: due, renewal: j.renewal(), gone: err != nil,
		owner: nameListOf(header.Get(ownerHeader)), waitsFor: nameListOf(header.Values(waitsForHeader)...),
	}
}

// nameList is a list of names, kept once however many jobs have it. The zero value
// is the empty list.
type nameList unique.Handle[string]

func nameListOf(names ...string) nameList {
	if text := strings.Join(names, "\n"); text != "" {
		return nameList(unique.Make(text))
	}
	return nameList{}
}

func (l nameList) text() string {
	if l == (nameList{}) {
		return ""
	}
	return unique.Handle[string](l).Value()
}

func (l nameList) names() iter.Seq[string] {
	if l == (nameList{}) {
		return func(func(string) bool) {}
	}
	return strings.SplitSeq(l.text(), "\n")
}

// ceilMilli rounds up, so that no handler finds its due time still ahead.
func ceilMilli(t time.Time) int64 { return t.Add(time.Millisecond - 1).UnixMilli() }
