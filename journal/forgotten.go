package journal

import (
	"hash/maphash"
	"iter"
	"time"
)

// forgottenRuns remembers, in a fixed amount of memory, the ids of the runs that a [Memory] has
// dropped. Starting such a run afresh would lose its history and its spending.
//
// Names that users chose go into a Bloom filter. It never misses one, and as it fills it may take
// a new name for an old one: with the default limit, about one in a million after four million
// names. Ids from [NewRunID] take no room in it, since the span of their times is enough.
type forgottenRuns struct {
	filter         []byte
	seed           maphash.Seed
	oldest, newest time.Time // of the generated ids
}

const (
	filterShare    = 16 // the filter's size is the store's limit divided by this
	minFilterBytes = 1 << 20
	bitsPerName    = 10
)

// generatedAround reports whether id is one that NewRunID made at about that time.
func generatedAround(id string, t time.Time) bool {
	made := timeOfRunID(id)
	return !made.IsZero() && t.Sub(made).Abs() < time.Minute
}

func (f *forgottenRuns) add(run *Summary, storeLimit int) {
	if generatedAround(run.Run, run.Started) {
		made := timeOfRunID(run.Run)
		if f.oldest.IsZero() || made.Before(f.oldest) {
			f.oldest = made
		}
		if made.After(f.newest) {
			f.newest = made
		}
		return
	}
	if f.filter == nil {
		f.filter, f.seed = make([]byte, max(storeLimit/filterShare, minFilterBytes)), maphash.MakeSeed()
	}
	for index, mask := range f.bitsOf(run.Run) {
		f.filter[index] |= mask
	}
}

// has reports whether a run that the store does not hold, and is asked to start, was dropped.
func (f *forgottenRuns) has(id string, mode Mode) bool {
	if f.filter == nil && f.oldest.IsZero() || mode == Create && generatedAround(id, time.Now()) {
		return false
	}
	if made := timeOfRunID(id); !made.IsZero() && !made.Before(f.oldest) && !made.After(f.newest) {
		return true
	}
	if f.filter == nil {
		return false
	}
	for index, mask := range f.bitsOf(id) {
		if f.filter[index]&mask == 0 {
			return false
		}
	}
	return true
}

// bitsOf yields the filter's bits for a name, each as the index of a byte and a mask.
func (f *forgottenRuns) bitsOf(name string) iter.Seq2[uint64, byte] {
	return func(yield func(uint64, byte) bool) {
		type probe struct {
			name string
			n    int
		}
		for n := range bitsPerName {
			bit := maphash.Comparable(f.seed, probe{name, n}) % (8 * uint64(len(f.filter)))
			if !yield(bit/8, 1<<(bit%8)) {
				return
			}
		}
	}
}
