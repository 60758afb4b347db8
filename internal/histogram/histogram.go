// Package histogram keeps percentiles of durations in a form that can be added and subtracted.
package histogram

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"time"
)

// perDoubling puts the middle of a bucket within 5% of all that it holds. Stores keep the
// buckets, so changing it takes a migration.
const perDoubling = 8

const buckets = 36 * perDoubling

// A Histogram counts durations from a microsecond to 16 hours. Others count as the nearer end.
// It takes no memory until it counts something, and must not be copied after that.
type Histogram struct{ counts []int64 }

func (h *Histogram) add(bucket int, n int64) {
	if h.counts == nil {
		h.counts = make([]int64, buckets)
	}
	h.counts[bucket] += n
}

// Add counts a duration n times. With a negative n it takes it out.
func (h *Histogram) Add(d time.Duration, n int64) {
	bucket := math.Round(perDoubling * math.Log2(float64(max(d.Microseconds(), 1))))
	h.add(min(int(bucket), buckets-1), n)
}

// Merge adds another histogram, or with a sign of -1 takes it out.
func (h *Histogram) Merge(other *Histogram, sign int64) {
	for i, n := range other.counts {
		h.add(i, sign*n)
	}
}

// Percentile returns the duration that p in a hundred do not exceed, or 0 if there are none.
func (h *Histogram) Percentile(p int64) time.Duration {
	var total, seen int64
	for _, n := range h.counts {
		total += n
	}
	for i, n := range h.counts {
		if seen += n; seen > 0 && seen*100 >= total*p {
			return time.Duration(math.Round(math.Exp2(float64(i)/perDoubling))) * time.Microsecond
		}
	}
	return 0
}

// Encode returns the counts as varints.
func (h *Histogram) Encode() []byte {
	data := make([]byte, 0, 2*len(h.counts))
	for _, n := range h.counts {
		data = binary.AppendVarint(data, n)
	}
	return data
}

// MergeEncoded adds a histogram that [Histogram.Encode] wrote. No data is an empty one.
func (h *Histogram) MergeEncoded(data []byte) error {
	for i := 0; len(data) > 0; i++ {
		n, size := binary.Varint(data)
		if size <= 0 || i == buckets {
			return errors.New("malformed histogram")
		}
		h.add(i, n)
		data = data[size:]
	}
	return nil
}

// IsEmpty reports whether every count is zero.
func (h *Histogram) IsEmpty() bool {
	return !slices.ContainsFunc(h.counts, func(n int64) bool { return n != 0 })
}
