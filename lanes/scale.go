package lanes

import "time"

// tunedSLO is the SLO for which the times in this package are written.
const tunedSLO = 80 * time.Millisecond

// scaled stretches one of those times in proportion to another SLO.
func scaled(d, slo time.Duration) time.Duration {
	return time.Duration(float64(d) * float64(slo) / float64(tunedSLO))
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
