package admission

// noteStall logs when refusals become 503s, and how many there were. A disk or a
// machine that pauses for a second fails no write, so nothing else would explain them.
func (r *recorder) noteStall(refused int) {
	switch {
	case refused > 0 && r.stalled == 0:
		r.log.Warn("requests were held up by the store, the fusers or this machine, and those that do not fit get a 503")
	case refused == 0 && r.stalled > 0:
		r.log.Info("requests are no longer held up", "refused", r.stalled)
		r.stalled = 0
	}
	r.stalled += refused
}
