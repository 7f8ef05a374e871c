//go:build !race

package verification_test

const defaultLives = 100_000
