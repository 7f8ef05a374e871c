package admission

import "time"

// stall is a stretch in which refusals were 503s.
type stall struct {
	refused int
	last    time.Time
}

// noteStall logs when a stall begins, and then how many it refused. A disk or a machine
// that pauses for a second fails no write, so nothing else would explain them.
func (r *recorder) noteStall(now time.Time, refused int) {
	if refused > 0 {
		if r.stall.refused == 0 {
			r.log.Warn("requests were held up by the store, the fusers or this machine, and those that do not fit get a 503")
		}
		r.stall = stall{r.stall.refused + refused, now}
	} else if r.stall.refused > 0 && now.Sub(r.stall.last) >= episodeGap {
		r.log.Info("requests are no longer held up", "refused", r.stall.refused)
		r.stall = stall{}
	}
}
