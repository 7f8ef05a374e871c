package lanes

// rule is one of the rules that README.md names, or a set of them.
type rule uint64

const (
	ruleSharedLimits rule = 1 << iota
	ruleLateToken

	ruleCeiling
	ruleCredits
	ruleOwnLimit
	ruleLostReports

	rulePriority
	rulePacing
	ruleStuckKey
	ruleEviction
	ruleHiddenQueue
	ruleHeadroom
	ruleRecheckShare

	ruleLearnedQuota
	ruleBrownout

	allRules rule = 1<<iota - 1
)

// switches lets a test turn a rule off, to show that some scenario fails
// without it. They work only under the build tag ruleswitches. In any other
// build every rule is on, and the compiler removes the checks.
type switches struct{ off rule }

func (s switches) on(r rule) bool { return !switchable || s.off&r == 0 }
