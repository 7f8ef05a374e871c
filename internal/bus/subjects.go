package bus

import "github.com/fuseline/fuseline/lanes"

// Every internal subject starts with "fl.", which no tenant's account reaches.
const (
	// SubjectOutcomes is the prefix of the outcome stream's subjects.
	SubjectOutcomes = "fl.outcome"

	// SubjectRecords covers everything in the record stream.
	SubjectRecords = "fl.record.>"
	// SubjectTransitions covers each breaker's subject.
	SubjectTransitions = "fl.record.breaker.>"
	// SubjectConditions carries what Raise publishes.
	SubjectConditions = "fl.record.condition"

	// SubjectForget tells every fuser to drop the cached answers for the E.164
	// number in the body. It is not stored: a fuser that was away drops them all.
	SubjectForget = "fl.forget"
	// SubjectRevised tells every process, with no body, that a revision other than an allow has just been stored.
	SubjectRevised = "fl.revised"
)

// TransitionSubject is one breaker's subject. Country "*" is the whole provider.
func TransitionSubject(provider, country string) string {
	if country == "*" {
		country = "all"
	}
	return "fl.record.breaker." + provider + "." + country
}

// LaneSubject is where the request with this key waits.
func LaneSubject(class lanes.Class, key string) string {
	return "fl.lane." + class.String() + "." + key
}

// AnyLaneSubject matches the key in every lane of a stream.
func AnyLaneSubject(key string) string { return "fl.lane.*." + key }

// LaneStream is the stream that holds a class.
func LaneStream(class lanes.Class) string {
	if class == lanes.P0 {
		return StreamLanesP0
	}
	return StreamLanes
}

// VerdictSubject holds the revisions of the verdict with this key.
func VerdictSubject(key string) string { return "fl.verdict." + key }

// ReplySubject is where an ingest hears of the verdicts that it waits for.
func ReplySubject(ingestID string) string { return "fl.reply." + ingestID }
