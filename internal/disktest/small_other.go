//go:build !linux

package disktest

import "testing"

// Small skips the test here, where no tmpfs is known.
func Small(t testing.TB, _ int) string {
	t.Skip("a tmpfs can be mounted only on Linux")
	return ""
}

// Fill is never reached here.
func Fill(testing.TB, string, int64) func() { return nil }
