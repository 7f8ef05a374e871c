package loss

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/records"
)

// mark is a stream as it was at one look.
type mark struct {
	// At is by the server's clock.
	At    time.Time `json:"at"`
	Epoch string    `json:"epoch"`
	contents
	// These were its limits, which explain some removals.
	MaxAge  time.Duration `json:"max_age,omitempty"`
	MaxMsgs int64         `json:"max_msgs,omitempty"`

	// Lasting is how many of its messages, at least, were no tombstones.
	Lasting uint64 `json:"lasting,omitempty"`
	// Samples are its oldest and newest messages, if those cannot go without a trace.
	Samples []sample `json:"samples,omitempty"`

	began start // zero in a mark from the file
	term  term
	// lastLook is the latest look that had begun when this mark was made.
	lastLook uint64
	// ends are its last sequences at the latest looks, oldest first.
	ends []uint64
	// deliveries is how many its consumers had made, if its sample had not been among them.
	deliveries uint64
	// Since suspectSince the stream has looked short or gone, in every answer from suspectedBy.
	suspectSince time.Time
	suspectedBy  source
}

// term is one leader's time in office. A server that restarts and is elected again has a new one.
type term struct {
	leader string
	since  time.Time
}

func termOf(info *jetstream.StreamInfo) (t term) {
	if c := info.Cluster; c != nil {
		if t.leader = c.Leader; c.LeaderSince != nil {
			t.since = c.LeaderSince.UTC()
		}
	}
	return t
}

// source is who answered, and over which connection.
type source struct {
	term    term
	outages uint64
}

type contents struct {
	Msgs      uint64    `json:"msgs"`
	First     uint64    `json:"first"`
	Last      uint64    `json:"last"`
	FirstTime time.Time `json:"first_time,omitzero"`
	LastTime  time.Time `json:"last_time,omitzero"`
}

// sample names one message. Subjects are hashes, so it says nothing of a person.
type sample struct {
	Seq     uint64    `json:"seq"`
	Subject string    `json:"subject"`
	Time    time.Time `json:"time"`
	// Local is set if only this leader may have it. A server that was killed brings back jobs
	// whose tombstones had expired, and each replica brings back its own.
	Local bool `json:"local,omitempty"`
}

func newMark(info *jetstream.StreamInfo, began start) *mark {
	s := info.State
	return &mark{
		At: info.TimeStamp.UTC(), Epoch: bus.Epoch(info), MaxAge: info.Config.MaxAge, MaxMsgs: info.Config.MaxMsgs, began: began, term: termOf(info),
		contents: contents{Msgs: s.Msgs, First: max(s.FirstSeq, 1), Last: s.LastSeq, FirstTime: s.FirstTime.UTC(), LastTime: s.LastTime.UTC()},
	}
}

// lost is the finding that a stream which was whole at k had lost messages by the time now.
func (k *mark) lost(stream, cause string, missing uint64, now time.Time) *finding {
	loss := records.StorageLoss{Stream: stream, Cause: cause, Missing: missing, Before: now.UTC()}
	if k.Msgs > 0 {
		loss.After = k.FirstTime
	}
	return &finding{StorageLoss: loss, wholeAt: k.At, foundAt: now}
}

// minus is a - b, or zero.
func minus(a, b uint64) uint64 { return a - min(a, b) }
