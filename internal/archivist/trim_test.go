package archivist

import "testing"

func TestABacklogIsTrimmedInAFewPurges(t *testing.T) {
	for _, readInBeat := range []uint64{20_000, 150_000, 2_000_000} {
		const all = 2_000_000
		var read, purged uint64
		large := 0
		for beat := 0; purged < all; beat++ {
			read = min(read+readInBeat, all)
			held, size := all-purged, purgeSize(all-purged, read-purged)
			if purged += size; purged > read || size > all/3 || beat > 200 {
				t.Fatalf("beat %d takes %d of %d, when %d were read", beat, size, held, read)
			}
			if size > 0 && held > 150_000 {
				large++
			}
		}
		if large > 7 {
			t.Errorf("at %d a beat, a large stream was purged %d times", readInBeat, large)
		}
	}
}
