package history

import (
	"encoding/json"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/fuseline/fuseline/fusion"
	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/money"
)

// A revision is stored on fl.verdict.KEY, as the JSON that its readers get:
//
//	Fl-Format: 1
//	Fl-Body: ...                 the order's BodyHash
//	Fl-Grounds: 10               fusion.Grounds, unless there are none
//	Fl-Config: ...               the hash of the config that the order was taken under
//	Fl-Received: 1767323045678   when the order was, in Unix milliseconds
//	Fl-Cost: {"hlr":0.01}        what the calls since the revision before cost, unless nothing
//	Fl-Unstated: {"dated":true}  a verification.Unstated, which most verdicts do without
//
// The first release wrote only the first two. The other events have a subject each,
// which no key can equal, and which that release never reads.
const (
	bodyHashHeader   = "Fl-Body"
	groundsHeader    = "Fl-Grounds"
	configHashHeader = "Fl-Config"
	receivedHeader   = "Fl-Received"
	costHeader       = "Fl-Cost"
	unstatedHeader   = "Fl-Unstated"
)

var (
	subjectFeedback = bus.VerdictSubject("feedback")
	subjectErasure  = bus.VerdictSubject("erasure")
	subjectFiller   = bus.FillerSubject(bus.StreamVerdicts)

	revisionFormat = bus.Format{Name: "verdict", Newest: 1}
	feedbackFormat = bus.Format{Name: "feedback", Newest: 1}
	erasureFormat  = bus.Format{Name: "erasure", Newest: 1}
)

// Event is one message of the verdict stream. One of its pointers is set, or none
// if it is only filler.
type Event struct {
	// Seq and Time are the stream's.
	Seq  uint64
	Time time.Time

	Revision *Revision
	Feedback *Feedback
	Note     *Annotation
	LateCost *LateCost
	Erasure  *Erasure
}

// Revision is a revision of a verdict, with what is stored beside it.
type Revision struct {
	// Key stands for the tenant and the id.
	Key string `json:"key"`
	// BodyHash tells a repeat of the request from another use of its id.
	BodyHash   string         `json:"body_hash"`
	ConfigHash string         `json:"config_hash,omitempty"`
	Grounds    fusion.Grounds `json:"grounds,omitempty"`
	// Received is when the request was. It is zero if the first release stored the revision.
	Received time.Time `json:"received,omitzero"`
	// Stored is when NATS stored it, by that server's clock. Only a revision that has been read back has it.
	Stored time.Time `json:"stored,omitzero"`
	// Cost is that of the calls that ended between the start of its run, or the revision before, and this one.
	Cost money.Bill `json:"cost,omitempty"`
	// Unstated is a verification.Unstated in JSON, or empty. Only a back-test reads it, inside the archivist.
	Unstated string `json:"-"`
	// JSON is a streams.Verdict, byte for byte as every reader gets it.
	JSON json.RawMessage `json:"verdict"`
}

// Feedback is what a tenant said that a verification turned out to be.
type Feedback struct {
	Key     string    `json:"key"`
	Outcome string    `json:"outcome"`
	At      time.Time `json:"at"`
	// Received is when the verification was asked for, if it was found. Feedback that comes
	// before the verdict waits for it by this. An archive does not give it back.
	Received time.Time `json:"received,omitzero"`
}

// Erasure removes one person's verifications. It can safely be stored twice.
type Erasure struct {
	Person Token `json:"person"`
	// At is by the clock of NATS. Requests that come after it are kept as usual.
	At time.Time `json:"at"`
	// Wipes are the earlier messages that are taken out of the stream once this one is stored.
	Wipes []uint64 `json:"wipes,omitempty"`
}

// Msg makes the revision's message.
func (r *Revision) Msg() *nats.Msg {
	msg := revisionFormat.NewMsg(bus.VerdictSubject(r.Key), r.JSON)
	msg.Header.Set(bodyHashHeader, r.BodyHash)
	msg.Header.Set(configHashHeader, r.ConfigHash)
	msg.Header.Set(receivedHeader, strconv.FormatInt(r.Received.UnixMilli(), 10))
	if r.Grounds != 0 {
		msg.Header.Set(groundsHeader, strconv.Itoa(int(r.Grounds)))
	}
	if len(r.Cost) > 0 {
		cost, _ := json.Marshal(r.Cost) // cannot fail
		msg.Header.Set(costHeader, string(cost))
	}
	if r.Unstated != "" {
		msg.Header.Set(unstatedHeader, r.Unstated)
	}
	return msg
}

// Msg makes the feedback's message.
func (f *Feedback) Msg() (*nats.Msg, error) { return feedbackFormat.Encode(subjectFeedback, f) }

// Msg makes the erasure's message.
func (e *Erasure) Msg() (*nats.Msg, error) { return erasureFormat.Encode(subjectErasure, e) }

// Decode reads any message of the verdict stream.
func Decode(m bus.Message) (e Event, err error) {
	e.Seq, e.Time = m.Seq, m.Time
	switch m.Subject {
	case subjectFiller:
	case subjectFeedback:
		e.Feedback = &Feedback{}
		err = feedbackFormat.Decode(m.Header, m.Data, e.Feedback)
	case NoteSubject:
		e.Note = &Annotation{}
		err = noteFormat.Decode(m.Header, m.Data, e.Note)
	case subjectLateCost:
		e.LateCost = &LateCost{}
		err = lateCostFormat.Decode(m.Header, m.Data, e.LateCost)
	case subjectErasure:
		e.Erasure = &Erasure{}
		err = erasureFormat.Decode(m.Header, m.Data, e.Erasure)
	default:
		e.Revision, err = DecodeRevision(m.Subject, m.Header, m.Data)
	}
	return e, err
}

// DecodeRevision reads a message from a key's subject. It does not check the JSON.
func DecodeRevision(subject string, header nats.Header, data []byte) (*Revision, error) {
	if _, err := revisionFormat.Version(header); err != nil {
		return nil, err
	}
	grounds, _ := strconv.ParseUint(header.Get(groundsHeader), 10, 16) // none is zero
	r := &Revision{
		Key: subject[len(bus.VerdictSubject("")):], BodyHash: header.Get(bodyHashHeader), ConfigHash: header.Get(configHashHeader),
		Grounds: fusion.Grounds(grounds), Unstated: header.Get(unstatedHeader), JSON: data,
	}
	if millis, err := strconv.ParseInt(header.Get(receivedHeader), 10, 64); err == nil {
		r.Received = time.UnixMilli(millis).UTC()
	}
	if cost := header.Get(costHeader); cost != "" {
		_ = json.Unmarshal([]byte(cost), &r.Cost) // a verdict is not given up for its cost
	}
	return r, nil
}
