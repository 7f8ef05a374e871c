package voice

import (
	"time"

	"github.com/fuseline/fuseline/internal/voice/call"
	"github.com/fuseline/fuseline/streams"
)

// ReceiptFailed is the Receipt of a call whose text message was certainly not sent.
const ReceiptFailed = "failed"

// View is a call as its tenant sees it.
func View(c *call.Call) streams.Call {
	v := streams.Call{
		ID: c.ID, State: streams.StateAccepted, Result: c.Result, CaseNumber: c.CaseNumber(),
		Attempts: []streams.CallAttempt{}, CreatedAt: utcMillis(c.Created), CompletedAt: utcMillis(c.Completed),
	}
	for _, l := range c.Legs {
		v.State, v.Route = "dialing", l.Name
		if l.Events.Answered {
			v.State = "in_progress"
		}
		v.Attempts = append(v.Attempts, streams.CallAttempt{
			Route: l.Name, StartedAt: utcMillis(l.Started), Outcome: string(l.Disposition), Cause: l.Detail,
		})
	}
	if !c.Completed.IsZero() {
		v.State, v.Receipt = "completed", receipt(c.Text.Status)
	}
	return v
}

func receipt(status call.Status) string {
	switch status {
	case "":
		return ""
	case call.Accepted:
		return "sent"
	case call.Unknown:
		return "unknown"
	default:
		return ReceiptFailed
	}
}

func utcMillis(t time.Time) time.Time { return t.UTC().Truncate(time.Millisecond) }
