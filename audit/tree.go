package audit

import (
	"crypto/sha256"
	"math/bits"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// subtree is the complete subtree over the 2^level records from start, which
// is a multiple of that number.
type subtree struct {
	start int64
	level int
	hash  tlog.Hash
}

func (s subtree) end() int64 { return s.start + 1<<s.level }

// cover returns the fewest subtrees that hold exactly the records from start
// to end, without their hashes.
func cover(start, end int64) []subtree {
	var parts []subtree
	for start < end {
		level := min(bits.TrailingZeros64(uint64(start)), bits.Len64(uint64(end-start))-1)
		parts = append(parts, subtree{start: start, level: level})
		start += 1 << level
	}
	return parts
}

// run sums up consecutive records in logarithmic space, as their cover. It is
// what tlog lacks for proving a range.
type run []subtree

// push adds the subtree that follows the run. If formed is set, it is told the
// hash of that subtree and of each larger one that this completes.
func (r *run) push(next subtree, formed func(tlog.Hash)) {
	for {
		if formed != nil {
			formed(next.hash)
		}
		last := len(*r) - 1
		isRightChild := next.start>>next.level&1 == 1
		if last < 0 || !isRightChild || (*r)[last].level != next.level {
			*r = append(*r, next)
			return
		}
		left := (*r)[last]
		*r = (*r)[:last]
		next = subtree{start: left.start, level: left.level + 1, hash: tlog.NodeHash(left.hash, next.hash)}
	}
}

// root is the tree hash of adjoining runs, the first of which starts at 0.
func root(runs ...run) tlog.Hash {
	var whole run
	for _, part := range slices.Concat(runs...) {
		whole.push(part, nil)
	}
	if len(whole) == 0 {
		return sha256.Sum256(nil)
	}
	hash := whole[len(whole)-1].hash
	for _, left := range slices.Backward(whole[:len(whole)-1]) {
		hash = tlog.NodeHash(left.hash, hash)
	}
	return hash
}

func (r run) hashes() []tlog.Hash {
	hashes := make([]tlog.Hash, len(r))
	for i, part := range r {
		hashes[i] = part.hash
	}
	return hashes
}

// runOf is the inverse of hashes. It fails if their number is wrong.
func runOf(start, end int64, hashes []tlog.Hash) (run, bool) {
	parts := cover(start, end)
	if len(parts) != len(hashes) {
		return nil, false
	}
	for i := range parts {
		parts[i].hash = hashes[i]
	}
	return parts, true
}
