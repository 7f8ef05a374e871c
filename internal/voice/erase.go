package voice

import (
	"time"

	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/voice/call"
)

// erasedFormat is the format of an erased call, which the first release would go on with.
const erasedFormat = 2

// RequestOf is a call as an erasure sees it.
func RequestOf(c *call.Call) history.Request {
	return history.Request{Tenant: c.Tenant, Phone: c.Phone, Received: c.Created}
}

// ErasureKind lets an erasure take a number's calls. One that is under way is left,
// without the number, for a driver to hang up. It also lets store read such calls.
func ErasureKind(store *jobs.Store) erasure.Kind {
	store.Declare(JobKind, erasedFormat)
	return erasure.Kind{
		Name: JobKind,
		Requests: func(j *jobs.Job) ([]history.Request, error) {
			c, err := Load(j)
			if err != nil {
				return nil, err
			}
			return []history.Request{RequestOf(c)}, nil
		},
		Strip: func(j *jobs.Job) (bool, error) {
			c, err := Load(j)
			if err != nil {
				return false, err
			}
			c.Erase()
			return c.NeedsCleanup(), Put(j, c, time.Now())
		},
	}
}
