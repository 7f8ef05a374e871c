//go:build race

package verification_test

const defaultLives = 10_000
