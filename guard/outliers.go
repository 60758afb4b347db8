package guard

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

const (
	minSamples = 8   // results seen before any is judged
	memory     = 100 // roughly how many recent results a baseline reflects
	maxFields  = 64  // top-level fields followed
	deviations = 4   // how far out an outlier lies
	factor     = 5   // and how many times larger or smaller than usual it must also be

	// Latencies below this count as equal: a quick function's jitter is no evidence.
	latencyFloor = 50 * time.Millisecond
)

// A baseline is what a tool's results have been like. Results of every run feed it, so a flag
// never quotes it.
type baseline struct {
	mu              sync.Mutex
	length, latency series
	fields          []*field
}

type field struct {
	name   string
	streak int // results in a row that had it
	values series
}

// observe adds a result, and returns what is unusual about it.
func (b *baseline) observe(length int, took time.Duration, value gjson.Result) (flags []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if side := b.length.add(float64(length)); side != "" {
		flags = append(flags, fmt.Sprintf("the result's length, %d bytes, is far %s what is usual for this tool", length, side))
	}
	if side := b.latency.add(float64(max(took, latencyFloor).Milliseconds())); side != "" {
		flags = append(flags, fmt.Sprintf("the call's latency, %v, is far %s what is usual for this tool", took.Round(time.Millisecond), side))
	}
	members := b.follow(value)
	for _, f := range b.fields {
		member, ok := members[f.name]
		if !ok {
			if f.streak >= minSamples {
				flags = append(flags, fmt.Sprintf("the result lacks the field %.64q, which this tool usually returns", f.name))
			}
			f.streak = 0
			continue
		}
		f.streak++
		if member.Type == gjson.Number && !math.IsInf(member.Num, 0) {
			if side := f.values.add(member.Num); side != "" {
				flags = append(flags, fmt.Sprintf("the field %.64q, at %.32s, is far %s what is usual for this tool", f.name, member.Raw, side))
			}
		}
	}
	return flags
}

// follow returns the members of an object, and starts to follow the new ones while there is room.
func (b *baseline) follow(value gjson.Result) map[string]gjson.Result {
	if !value.IsObject() {
		return nil
	}
	members := value.Map()
	if len(b.fields) < maxFields {
		known := make(map[string]bool, len(b.fields))
		for _, f := range b.fields {
			known[f.name] = true
		}
		value.ForEach(func(key, _ gjson.Result) bool {
			if !known[key.Str] {
				known[key.Str] = true
				b.fields = append(b.fields, &field{name: strings.Clone(key.Str)}) // a copy, or it would pin the result
			}
			return len(b.fields) < maxFields
		})
	}
	return members
}

// A series is a moving mean and variance on a logarithmic scale, where sizes, times and amounts
// spread evenly.
type series struct {
	count          int
	mean, variance float64
}

// add takes in a sample, and returns "above" or "below" if it is an outlier.
func (s *series) add(sample float64) (side string) {
	gap := math.Asinh(sample) - s.mean // a logarithm that also takes zero and negative numbers
	if s.count >= minSamples && math.Abs(gap) > max(deviations*math.Sqrt(s.variance), math.Log(factor)) {
		side = "above"
		if gap < 0 {
			side = "below"
		}
	}
	s.count++
	weight := 1 / float64(min(s.count, memory))
	s.mean += weight * gap
	s.variance = (1 - weight) * (s.variance + weight*gap*gap)
	return side
}
