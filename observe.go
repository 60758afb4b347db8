package toolgate

import "context"

// An Observer is called each time that a run is started or resumed, with the caller's ctx.
// Package telemetry has one that makes OpenTelemetry spans and logs.
type Observer func(ctx context.Context, run, owner string) Watcher

// A Watcher follows one run until it comes to rest. Its methods may be called concurrently.
type Watcher interface {
	// Event is given each record, in order and under the run's lock, so it must be quick.
	Event(Event)
	// Asking returns the context for one request to a model.
	Asking(ctx context.Context, thread, model string) context.Context
	// Calling returns the context for the handler of an admitted call.
	Calling(ctx context.Context, thread string, call *Call) context.Context
	// Done is called last.
	Done()
}
