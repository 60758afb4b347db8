package cli

import (
	"errors"
	"time"
)

// An expiry is a flag whose value is a length of time from now, a last day, or never.
type expiry struct {
	given bool
	at    time.Time // zero for never
}

func (e *expiry) Type() string   { return "WHEN" }
func (e *expiry) String() string { return "" }

func (e *expiry) Set(text string) error {
	var length age
	var last day
	switch {
	case text == "never":
		e.at = time.Time{}
	case length.Set(text) == nil:
		e.at = time.Now().UTC().Add(time.Duration(length)).Truncate(time.Millisecond)
	case last.Set(text) == nil && time.Since(last.Time) < 24*time.Hour:
		e.at = last.Add(24*time.Hour - time.Second)
	default:
		return errors.New("write a length of time like 90d or 12h, a date that is not past like 2030-01-31, or never")
	}
	e.given = true
	return nil
}
