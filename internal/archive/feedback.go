package archive

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/history"
)

// maxFeedback is how many of a verification's latest reports are kept.
const maxFeedback = 16

func (c *change) addFeedback(f history.Feedback, now time.Time) error {
	x, err := c.holder(c.sum(f.Key))
	if err != nil || x == nil || c.expired(x, now) {
		return err
	}
	// A publish that was tried again may be in the stream twice.
	if slices.ContainsFunc(x.Feedback, func(kept history.Feedback) bool { return kept.Outcome == f.Outcome && kept.At.Equal(f.At) }) {
		return nil
	}
	x.Feedback = append(x.Feedback, f)
	x.Feedback = x.Feedback[max(len(x.Feedback)-maxFeedback, 0):]
	c.setHead(x)
	return c.indexFraud(x)
}

const outcomeFraud = "fraud"

// outcomeBefore is that of the last report before a place, or empty.
func (x *verification) outcomeBefore(place int64) string {
	for _, report := range slices.Backward(x.Feedback) {
		if nanos(report.At) < place {
			return report.Outcome
		}
	}
	return ""
}

// indexFraud indexes a verification whose latest feedback is fraud. The entry stays
// when a report is taken back, for the sake of a back-test of the time between.
func (c *change) indexFraud(x *verification) error {
	if x.outcomeBefore(endOfTime) != outcomeFraud {
		return nil
	}
	first, err := c.record(x.tenant, x.first)
	if err != nil {
		return err
	}
	s, err := summarize(first.JSON)
	if err != nil {
		return err
	}
	c.set(c.person(x.tenant, s.Phone, "").phone.keyAt(fraudPrefix, x.first), nil)
	return nil
}
