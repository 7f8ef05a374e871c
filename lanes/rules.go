package lanes

import "time"

// rules is a set of the named rules in docs/admission.md. Each decider has a
// set of rules that are off, which only tests fill, to show that some scenario
// fails without each one.
type rules uint64

const (
	ruleSharedSpending rules = 1 << iota
	ruleSharedLevel
	ruleLateToken

	ruleCeiling
	ruleStartRate
	ruleFreeSeats
	ruleSheddingMemory
	ruleIdleSeats
	ruleP0Enters
	ruleTickets
	ruleHardCeiling
	ruleDrain
	ruleTenantReserve
	ruleLostReports
	ruleCatchUp
	ruleSLOLoop
	ruleOwnTime
	ruleSecondLook

	ruleP0First
	rulePacing
	ruleEviction
	ruleStuckKey
	ruleStuckProbe
	ruleHiddenQueue
	ruleUndoHalving

	ruleHeadroom
	ruleBackgroundPacing
	ruleRechecksFirst
	ruleRecheckShare
	ruleSeparateKeys
	ruleLiveSamples
	ruleLentSeats

	allRules rules = 1<<iota - 1
)

func (off rules) applies(r rules) bool { return off&r == 0 }

// tunedSLO is the SLO for which the times in this package are written.
const tunedSLO = 80 * time.Millisecond

// scaled converts one of those times to its worth under another SLO.
func scaled(d, slo time.Duration) time.Duration {
	return time.Duration(float64(d) * float64(slo) / float64(tunedSLO))
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }
