package archive

import (
	"slices"
	"time"

	"github.com/fuseline/fuseline/internal/history"
)

// maxFeedback is how many of a verification's latest reports are kept.
const maxFeedback = 16

func (c *change) addFeedback(f history.Feedback, now time.Time) error {
	key, received := c.sum(f.Key), f.Received
	f.Received = time.Time{}
	x, err := c.holder(key)
	switch {
	case err != nil:
		return err
	case x == nil || c.expired(x, now):
		return c.keepEarlyFeedback(key, received, f)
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

// earlyKey goes by the millisecond, since a revision has its request's time no finer.
func earlyKey(key digest, received time.Time) []byte {
	return key.keyAt(earlyPrefix, nanos(received.Truncate(time.Millisecond)))
}

// keepEarlyFeedback keeps a report on a request that has no verdict yet. One that names no request is dropped.
func (c *change) keepEarlyFeedback(key digest, received time.Time, f history.Feedback) error {
	if received.IsZero() {
		return nil
	}
	var early []history.Feedback
	if err := c.getJSON(earlyKey(key, received), &early); err != nil {
		return err
	}
	c.setJSON(earlyKey(key, received), append(early[max(len(early)+1-maxFeedback, 0):], f))
	c.state.EarlyUntil = max(c.state.EarlyUntil, nanos(received))
	return nil
}

// adoptEarlyFeedback gives a verification that has just begun the reports that waited for it.
func (c *change) adoptEarlyFeedback(in *arrival, now time.Time) error {
	if in.Received.IsZero() || nanos(in.Received) > c.state.EarlyUntil {
		return nil
	}
	var early []history.Feedback
	if err := c.getJSON(earlyKey(in.key, in.Received), &early); err != nil || early == nil {
		return err
	}
	c.delete(earlyKey(in.key, in.Received))
	for _, f := range early {
		if err := c.addFeedback(f, now); err != nil {
			return err
		}
	}
	return nil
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
