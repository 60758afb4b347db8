package retry

import (
	"cmp"
	"net/http"
	"strconv"
	"time"
)

// After returns the wait that a response asks for, or 0.
func After(header http.Header) time.Duration {
	const longest = 365 * 24 * time.Hour // keeps the conversion from overflowing
	scaled := func(name string, unit time.Duration) time.Duration {
		if n, err := strconv.ParseFloat(header.Get(name), 64); err == nil && n > 0 {
			return time.Duration(min(n*float64(unit), float64(longest)))
		}
		return 0
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return cmp.Or(scaled("Retry-After-Ms", time.Millisecond), min(max(time.Until(date), 0), longest))
	}
	return cmp.Or(scaled("Retry-After-Ms", time.Millisecond), scaled("Retry-After", time.Second))
}
