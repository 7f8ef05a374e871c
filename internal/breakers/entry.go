package breakers

import (
	"context"

	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
)

// SubjectCheckpoints holds the outcome stream's checkpoints; see [DecodeCheckpoint].
const SubjectCheckpoints = bus.SubjectOutcomes + ".checkpoint"

const (
	// In the outcome stream.
	subjectReports = bus.SubjectOutcomes
	subjectControl = bus.SubjectOutcomes + ".control"

	// Not stored.
	subjectPauses     = "fl.health.pause"
	subjectLiveProbes = "fl.health.live-probe"
	subjectTagKey     = "fl.health.tag-key"
	subjectTraffic    = "fl.health.traffic"
)

var (
	entryFormat = bus.Format{Name: "control entry", Newest: 1}
	// noticeFormat is for what is sent and not stored: answers, pauses and traffic.
	noticeFormat = bus.Format{Name: "health notice", Newest: 1}
)

// Entry is one message of the outcome stream. It is of at most one
// kind; with none it is a tick, which only moves time on.
type Entry struct {
	Settings *health.Settings   `json:"settings,omitempty"`
	Claim    *health.Claim      `json:"claim,omitempty"`
	Command  *health.Command    `json:"command,omitempty"`
	Adopt    *health.Transition `json:"adopt,omitempty"`
	// RulesVersion raises the version of the settings in force, and changes nothing else.
	RulesVersion int `json:"rules_version,omitempty"`
	// ReplyTo is where the answer to a claim or a command goes.
	ReplyTo string `json:"reply_to,omitempty"`
	// Report is stored in a form of its own, on another subject.
	Report *Report `json:"-"`
}

// answer is the consumer's reply to a claim or a command. The transitions in it
// are already published.
type answer struct {
	// Refusal is empty if the entry took effect.
	Refusal string            `json:"refusal,omitempty"`
	Last    health.Transition `json:"last"`
	Whole   health.Transition `json:"whole"`
}

// DecodeEntry returns a tick along with any error, so that every reader steps
// over a bad message in the same way.
func DecodeEntry(msg bus.Message) (Entry, error) {
	var e Entry
	var err error
	switch msg.Subject {
	case subjectReports:
		e.Report, err = decodeReport(msg.Data)
		if err == nil {
			e.Report.readTags(msg.Header)
		}
	case subjectControl:
		err = entryFormat.Decode(msg.Header, msg.Data, &e)
		if key, keyed := e.key(); err == nil && keyed {
			err = checkKey(key)
		}
	}
	if err != nil {
		return Entry{}, err
	}
	return e, nil
}

func (e Entry) key() (key health.Key, keyed bool) {
	switch {
	case e.Claim != nil:
		return e.Claim.Key, true
	case e.Command != nil:
		return e.Command.Key, true
	case e.Adopt != nil:
		return e.Adopt.Key, true
	default:
		return health.Key{}, false
	}
}

// ApplyTo gives the entry to a machine that has been advanced to it, and returns
// the machine's refusal, if any.
func (e Entry) ApplyTo(m *health.Machine) (refusal string) {
	switch {
	case e.Report != nil:
		m.Load(e.Report.source, e.Report.active)
		for _, o := range e.Report.Observations {
			m.Observe(o.Outcome)
		}
	case e.Settings != nil:
		m.Configure(*e.Settings)
	case e.RulesVersion > m.Settings().Version:
		s := m.Settings()
		s.Version = e.RulesVersion
		m.Configure(s)
	case e.Adopt != nil:
		m.Adopt(*e.Adopt)
	case e.Claim != nil:
		if !m.Claim(*e.Claim) {
			return "no probe is wanted"
		}
	case e.Command != nil:
		if err := m.Command(*e.Command); err != nil {
			return err.Error()
		}
	}
	return ""
}

// appendEntry makes one attempt to store e.
func appendEntry(ctx context.Context, b *bus.Bus, e Entry) error {
	msg, err := entryFormat.Encode(subjectControl, e)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AttemptTimeout)
	defer cancel()
	_, err = b.Append(ctx, msg)
	return err
}
