package verification

import "time"

// Outdates reports whether a call that began at this time is too old to be shared: the
// number has been revoked since, or a later call has been answered.
func (c Cached) Outdates(began time.Time) bool {
	return !c.revokedAt.Before(began) || len(c.answers) > 0 && c.answers[0].AskedAt.After(began)
}
