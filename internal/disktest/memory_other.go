//go:build !linux

package disktest

// KeepInMemory does nothing here, where no tmpfs is known.
func KeepInMemory() {}
