// Package upgradetest checks the working tree against each release in
// test/testbed/releases.txt: that it opens what the release stored, and
// that the two can run in one fleet.
//
// The tests use a release only through its binaries. They are
// left out under the race detector, which cannot see into another process.
package upgradetest
