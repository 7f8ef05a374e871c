package lanes

import "time"

// tunedSLO is the SLO for which the times in this package are written.
const tunedSLO = 80 * time.Millisecond

// scaled stretches one of those times in proportion to another SLO.
func scaled(d, slo time.Duration) time.Duration {
	return time.Duration(float64(d) * float64(slo) / float64(tunedSLO))
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

// fraction is part as a share of whole, kept between 0 and 1.
func fraction(part, whole float64) float64 { return min(max(0, part/whole), 1) }

func oneIf(yes bool) float64 {
	if yes {
		return 1
	}
	return 0
}
