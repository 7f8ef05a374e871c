package breakers

import (
	"github.com/fuseline/fuseline/health"
	"github.com/fuseline/fuseline/internal/bus"
)

// LeasesIn reads what one entry of the outcome stream says about probe leases:
// the claim that it is, or the outcomes in it that name a lease. With it, the
// leases that fusers acted on can be checked without trusting the consumer.
func LeasesIn(msg bus.Message) (claim *health.Claim, reported []health.Outcome, err error) {
	e, err := decodeEntry(msg)
	if e.report != nil {
		for _, o := range e.report.outcomes {
			if o.Lease != 0 {
				reported = append(reported, o.Outcome)
			}
		}
	}
	return e.Claim, reported, err
}
