//go:build !linux

package bustest

func keepFilesInMemory() {}
