package deliver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/fuseline/fuseline/internal/erasure"
	"github.com/fuseline/fuseline/internal/history"
	"github.com/fuseline/fuseline/internal/jobs"
	"github.com/fuseline/fuseline/internal/revocation"
	"github.com/fuseline/fuseline/streams"
)

// ErasureKinds are the kinds of job here that can hold a person's data. Alerts hold none.
func ErasureKinds() (kinds []erasure.Kind) {
	kinds = append(kinds, erasure.Kind{Name: kindHandover, Requests: func(j *jobs.Job) ([]history.Request, error) {
		h, err := jobs.StateOf[handover](j)
		if err != nil {
			return nil, err
		}
		return h.Delivery.requests(j.Queue)
	}})
	for _, name := range []string{kindWebhook, kindCAEP, kindDeadLetter} {
		kinds = append(kinds, erasure.Kind{Name: name, Requests: func(j *jobs.Job) ([]history.Request, error) {
			d, err := jobs.StateOf[delivery](j)
			if err != nil {
				return nil, err
			}
			return d.requests(j.Queue)
		}})
	}
	return kinds
}

// requests says whom a delivery to an endpoint is about.
func (d *delivery) requests(endpointID string) ([]history.Request, error) {
	owner, _, _ := strings.Cut(endpointID, "/")
	tenant, isReceiver := strings.CutPrefix(owner, kindCAEP+":")
	about := history.Request{Tenant: tenant, Phone: d.Phone, Received: cmp.Or(d.Received, d.CreatedAt)}
	if isReceiver {
		var err error
		about.Phone, err = revocation.NumberIn(d.Body)
		return []history.Request{about}, err
	}
	if d.Type != TypeVerdict && d.Type != TypeRevocation {
		return []history.Request{about}, nil
	}
	var body struct {
		Data struct {
			Phone, Account string
			Subject        streams.Subject
		}
	}
	if err := json.Unmarshal(d.Body, &body); err != nil {
		return nil, fmt.Errorf("decode a %s webhook: %w", d.Type, err)
	}
	subject := about
	about.Phone, about.Account, subject.Phone = body.Data.Phone, body.Data.Account, body.Data.Subject.PhoneNumber
	return []history.Request{about, subject}, nil
}

// erased reports whether an erasure has taken a delivery to an endpoint.
func (s *Service) erased(endpointID string, d *delivery) bool {
	if !s.erasures.AnySince(cmp.Or(d.Received, d.CreatedAt)) {
		return false
	}
	requests, _ := d.requests(endpointID) // a body that cannot be read is about nobody
	return slices.ContainsFunc(requests, s.erasures.Covers)
}
