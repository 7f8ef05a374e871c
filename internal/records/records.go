// Package records declares the fields of every type of audit record.
//
// The log is kept for ever, so no record holds anything about a person, and a
// field can be added but never renamed or given another meaning.
package records

// The types of record, each with the struct of its fields.
const (
	TypeVerdict     = "verification.decided"  // Verdict
	TypeFeedback    = "verification.feedback" // Feedback
	TypeUnheard     = "verification.unheard"  // Unheard
	TypeSwapOutage  = "swap_check.outage"     // SwapOutage
	TypeHoldPlaced  = "hold.placed"           // Hold
	TypeHoldSettled = "hold.settled"          // Hold
	TypeRevocation  = "revocation.accepted"   // Revocation
	TypeErasure     = "person.erased"         // Erasure

	TypeTransition = "breaker.transition" // Transition
	TypeProbe      = "breaker.probe"      // Probe
	TypeCondition  = "alert.condition"    // Condition

	TypeOperator        = "operator.action"  // Operator
	TypeConfig          = "config.loaded"    // Config
	TypeSheddingStarted = "shedding.started" // Shedding
	TypeSheddingEnded   = "shedding.ended"   // Shedding
	TypeGap             = "audit.gap"        // Gap, or TransitionGap
	TypePolicy          = "config.policy"    // Policy
	TypeStorageShrunk   = "storage.shrunk"   // StorageShrunk
	TypeTenantsLinked   = "audit.linked"     // no fields
	TypeStorageLoss     = "storage.loss"     // StorageLoss
)
