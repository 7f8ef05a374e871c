package bulkhead

import "time"

// Expected is what requests in their earlier stages will still want of an account.
// Admission counts them as started, so it has to take this off the account's room.
type Expected struct {
	// Waiting are the lookups that wait for a seat.
	Waiting int `json:"waiting,omitempty"`
	// Coming is how many more are forecast: those announced, less the share that
	// has lately been skipped.
	Coming float64 `json:"coming,omitempty"`
	// Lead is how long it usually is until they come.
	Lead time.Duration `json:"lead,omitempty"`
}

// forecast is the state behind an account's Expected. It needs the bulkhead's lock.
type forecast struct {
	waiting, undecided int
	// skipped is a moving average of the share that never came.
	skipped float64
	lead    time.Duration
}

// forecastMemory is about how many lookups the averages go by.
const forecastMemory = 16

func (f *forecast) expected() Expected {
	if f == nil || f.waiting+f.undecided == 0 {
		return Expected{}
	}
	return Expected{Waiting: f.waiting, Coming: float64(f.undecided) * (1 - f.skipped), Lead: f.lead}
}

// Expectation is one lookup that a later stage may make. The methods of a nil one do nothing.
type Expectation struct {
	bulkhead    *bulkhead
	forecast    *forecast
	since       time.Time
	came, ended bool
}

// Expect announces a lookup, until End.
func (s *Set) Expect(provider, account string) *Expectation {
	b := s.find(provider)
	if b == nil {
		return nil
	}
	e := &Expectation{bulkhead: b}
	b.do(func(now time.Time) {
		if b.forecasts == nil {
			b.forecasts = map[string]*forecast{}
		}
		if b.forecasts[account] == nil {
			b.forecasts[account] = &forecast{}
		}
		e.forecast, e.since = b.forecasts[account], now
		e.forecast.undecided++
	})
	return e
}

// Came says that the lookup is about to wait for its seat.
func (e *Expectation) Came() {
	if e == nil {
		return
	}
	e.bulkhead.do(func(now time.Time) {
		if f := e.forecast; !e.came && !e.ended {
			e.came, f.undecided, f.waiting = true, f.undecided-1, f.waiting+1
			f.skipped -= f.skipped / forecastMemory
			if f.lead == 0 {
				f.lead = now.Sub(e.since)
			}
			f.lead += (now.Sub(e.since) - f.lead) / forecastMemory
		}
	})
}

// End says that the lookup waits no more, or will not be made. Only the first End counts.
func (e *Expectation) End() {
	if e == nil {
		return
	}
	e.bulkhead.do(func(time.Time) {
		switch f := e.forecast; {
		case e.ended:
		case e.came:
			f.waiting--
		default:
			f.undecided--
			f.skipped += (1 - f.skipped) / forecastMemory
		}
		e.ended = true
	})
}
