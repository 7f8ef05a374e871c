package history

import (
	"bytes"
	"context"
	"time"

	"github.com/fuseline/fuseline/internal/bus"
	"github.com/fuseline/fuseline/internal/verification"
)

const opTally = "tally"

// Tally asks what rules read of a number's history, for a check that has no verdict yet.
type Tally struct {
	Tenant  string `json:"tenant"`
	Phone   string `json:"phone"`
	Account string `json:"account,omitempty"`
	// At is when the check was asked for. The windows look back from then.
	At time.Time `json:"at"`
	// Counts each have the N at which counting may stop.
	Counts        []verification.Count `json:"counts,omitempty"`
	ReportedFraud bool                 `json:"reported_fraud,omitempty"`
}

// MayChangeWith is false for a message of the verdict stream that cannot change the answer.
// It is far quicker than decoding.
func (q Tally) MayChangeWith(m bus.Message) bool {
	switch m.Subject {
	case subjectFiller, subjectLateCost, NoteSubject:
		return false
	case subjectFeedback: // it names a key, and no number
		return q.ReportedFraud
	case subjectErasure:
		return true
	default:
		_, err := revisionFormat.Version(m.Header)
		return err != nil || bytes.Contains(m.Data, []byte(q.Phone))
	}
}

// Tally gives an answer that lacks no verdict or feedback that was stored before the call.
func (c *Client) Tally(ctx context.Context, q Tally) (*verification.History, error) {
	h := &verification.History{}
	if err := c.askAboutKeys(ctx, opTally, q, h); err != nil {
		return nil, err
	}
	return h, nil
}
