package auditor

// Pebble cannot survive a failed write, so the auditor leaves a twentieth of
// the disk alone, within these bounds, for flushes and compactions.
const (
	minReserve   = 32 << 20
	maxReserve   = 512 << 20
	resumeMargin = 4 << 20
)

func (a *Auditor) checkDisk(margin uint64) error {
	usage, err := a.disk()
	if err != nil {
		return haltf("measure the disk: %w", err)
	}
	a.metrics.diskFree.Set(float64(usage.AvailBytes))
	if reserve := min(max(usage.TotalBytes/20, minReserve), maxReserve); usage.AvailBytes < reserve+margin {
		return haltf("the disk is nearly full: the auditor resumes when %d MiB are free", (reserve+resumeMargin)>>20)
	}
	return nil
}
