//go:build race

package bustest

// UnderRaceDetector says whether the tests were built with -race.
const UnderRaceDetector = true
