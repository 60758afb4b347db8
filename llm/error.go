package llm

import (
	"fmt"
	"time"
)

// An Error is a failed attempt to get a reply.
//
// The built-in models take these for retryable: status 408, 409, 429 and 5xx, no connection, the idle
// timeout, and a stream that breaks. An x-should-retry header overrides the status, but a spend limit
// is never retryable. A failure is unbilled if it has a status, or if no connection was made.
type Error struct {
	Status    int    // the HTTP status; 0 if the failure came before it or in the middle of a stream
	Type      string // the API's error type, such as "overloaded_error"
	Code      string // the API's finer error code, if any
	Message   string // the API's own words, or a description of the failure
	Advice    string // what the user can do about it
	RequestID string

	Retryable  bool          // the same request may succeed later
	RetryAfter time.Duration // how long the API asked us to wait
	Unbilled   bool          // the request was refused or never sent, so it cost nothing
	FailOver   bool          // another of a [Router]'s routes may succeed at once

	Err error // the cause, if any
}

func (e *Error) Error() string {
	text := e.Message
	switch {
	case e.Status != 0 && e.Type != "":
		text = fmt.Sprintf("the API answered %d (%s): %s", e.Status, e.Type, text)
	case e.Status != 0:
		text = fmt.Sprintf("the API answered %d: %s", e.Status, text)
	case e.Type != "":
		text = fmt.Sprintf("the API reported %s: %s", e.Type, text)
	}
	if e.Advice != "" {
		text += "; " + e.Advice
	}
	return text
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }
