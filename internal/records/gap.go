package records

import "time"

// The causes of gaps, and of most losses.
const (
	GapTruncated  = "stream_truncated"
	GapRecreated  = "stream_recreated"
	GapRolledBack = "stream_rolled_back"
	// GapUnreadable stands for one message, at its own time.
	GapUnreadable = "unreadable_record"
	// GapArchiveBehind is of verdicts that were trimmed, and that no archivist has.
	GapArchiveBehind = "archive_behind"
)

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
	// Missing is about how many messages, and they were stored between After and Before.
	Missing uint64 `json:"missing,omitempty"`
	// Bytes is how much the server cut from the stream's files, if it says.
	Bytes  uint64    `json:"bytes,omitempty"`
	After  time.Time `json:"after,omitzero"`
	Before time.Time `json:"before,omitzero"`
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
