package toolgatetest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"
)

// A Point is a place in a reply's stream of events. The zero Point is before the response starts,
// when not even its headers have been sent.
type Point struct {
	event string
	n     int
}

// Before returns the point before the response starts.
func Before() Point { return Point{} }

// After returns the point after the nth event of a type, such as "content_block_delta", counting
// from 1. With an empty type, every event counts, and After("", 0) is just after the headers.
//
// In a reply that is not streamed, any such point is in the middle of the body.
func After(eventType string, n int) Point {
	if eventType == "" {
		eventType = anyEvent
	}
	return Point{eventType, n}
}

const anyEvent = "any"

// index returns how many events come before the point: -1 if the headers do not either.
func (p Point) index(events []event) (int, error) {
	if p == Before() {
		return -1, nil
	}
	seen := 0
	for i, e := range events {
		if seen == p.n {
			return i, nil
		}
		if p.event == anyEvent || p.event == e.kind {
			seen++
		}
	}
	if seen != p.n {
		return 0, fmt.Errorf("the script has a fault after event %d of type %s, but the reply has %d of those", p.n, p.event, seen)
	}
	return len(events), nil
}

// delivery says how a reply goes over the wire.
type delivery struct {
	faults    []fault
	pace      time.Duration
	deltaSize int
}

// A fault either waits and lets the reply go on, or ends it.
type fault struct {
	at      Point
	hold    *Hold
	failure *failure
	drop    bool
}

func (r Reply) with(f fault) Reply {
	r.delivery.faults = append(slices.Clip(r.delivery.faults), f)
	return r
}

// Error ends the stream with an error event, under HTTP 200. The status gives the error's type, as
// in [HTTPError]. A reply that is not streamed gets that HTTP error instead.
func (r Reply) Error(at Point, status int, message string) Reply {
	return r.with(fault{at: at, failure: &failure{status: status, message: message}})
}

// End ends the response cleanly, though the message is not over.
func (r Reply) End(at Point) Reply { return r.with(fault{at: at}) }

// Drop breaks the connection.
func (r Reply) Drop(at Point) Reply { return r.with(fault{at: at, drop: true}) }

// Stall sends nothing more until the client hangs up.
func (r Reply) Stall(at Point) Reply { return r.Hold(at, new(Hold)) }

// Hold sends nothing more until the hold is released.
func (r Reply) Hold(at Point, hold *Hold) Reply { return r.with(fault{at: at, hold: hold}) }

// Pace waits before each event, or once before a reply that is not streamed.
func (r Reply) Pace(gap time.Duration) Reply {
	r.delivery.pace = gap
	return r
}

// DeltaSize sets how many bytes of text, thinking or input each delta carries, rounded up to a
// whole character. The default is 16.
func (r Reply) DeltaSize(bytes int) Reply {
	r.delivery.deltaSize = bytes
	return r
}

// A Hold keeps replies waiting until the test releases them. Many replies may share one. The zero
// Hold is ready to use.
type Hold struct {
	mu       sync.Mutex
	arrived  int
	released bool
	changed  chan struct{}
}

// Release lets the waiting replies go on, and later ones pass.
func (h *Hold) Release() { h.update(func() { h.released = true }) }

// Wait returns once n replies have reached the hold, or with the error of ctx.
func (h *Hold) Wait(ctx context.Context, n int) error {
	return h.until(ctx, func() bool { return h.arrived >= n })
}

func (h *Hold) pass(ctx context.Context) error {
	h.update(func() { h.arrived++ })
	return h.until(ctx, func() bool { return h.released })
}

func (h *Hold) update(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}

func (h *Hold) until(ctx context.Context, condition func() bool) error {
	for {
		h.mu.Lock()
		if h.changed == nil {
			h.changed = make(chan struct{})
		}
		met, changed := condition(), h.changed
		h.mu.Unlock()
		if met {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
