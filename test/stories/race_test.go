//go:build race

package stories_test

const underRaceDetector = true
