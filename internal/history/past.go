package history

// Past is a verification as a walk through an archive meets it.
type Past struct {
	Verification
	// Place is that of its first revision, in the archive's own order.
	Place int64
}
