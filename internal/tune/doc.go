// Package tune adjusts the Go runtime in two places where CPU profiles showed
// waste: the pace of garbage collection, and the growth of goroutine stacks.
package tune
