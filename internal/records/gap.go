package records

import "time"

// GapUnreadable is the cause of a gap that stands for one message, at its own time.
const GapUnreadable = "unreadable_record"

// Gap says that records are, or may be, missing from the log at this point.
type Gap struct {
	Cause string `json:"cause"`
	// After is when the last record before the gap was stored.
	After time.Time `json:"after,omitzero"`
	// Missing counts the stream's messages from FirstSeq on, where that is known.
	FirstSeq uint64 `json:"first_seq,omitempty"`
	Missing  uint64 `json:"missing,omitempty"`
	// Replaced is the last head of the log whose place this one took.
	Replaced *LogHead `json:"replaced,omitempty"`
}

// StorageLoss says that stored data is gone, with what is known of how much.
type StorageLoss struct {
	Stream string `json:"stream"`
	Cause  string `json:"cause"`
	// Missing counts the messages, and they were stored between After and Before.
	Missing uint64    `json:"missing,omitempty"`
	After   time.Time `json:"after,omitzero"`
	Before  time.Time `json:"before,omitzero"`
}

// LogHead is an audit.Head, for roles that do not link the log.
type LogHead struct {
	Log  string `json:"log"`
	Size int64  `json:"size"`
	Root string `json:"root"`
}

// TransitionGap says that some of one breaker's transitions may be missing.
type TransitionGap struct {
	Cause    string    `json:"cause"`
	After    time.Time `json:"after,omitzero"`
	Provider string    `json:"provider"`
	Country  string    `json:"country"`
}
