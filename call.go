package toolgate

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Handler does a tool's work. Its input has passed the schema and every contract.
//
// An error is shown to the model as a plain failure, unless it is marked with [NoEffect],
// [OutcomeUnknown] or [InvalidResult]. After any but NoEffect, the same write needs approval.
// A panic is caught, and logged with log/slog.
//
// A handler that ignores its ctx is left behind 100 ms after its timeout. While it still runs, no other
// write of the run starts.
type Handler func(ctx context.Context, call *Call) (Output, error)

// Middleware wraps the handler of a tool. It is called once for each gate that holds the tool.
// Whatever it does, the gate lets a write run again only after a [NoEffect] error.
type Middleware func(tool Tool, next Handler) Handler

// A Call is one use of a tool. Do not modify it.
type Call struct {
	ID    string
	Tool  string
	Input json.RawMessage

	Run     string
	Owner   string
	Context Context
	Now     time.Time // when the call was checked; zero in an audit

	decoded   *decoded
	execution *execution
	origin    *origin.View // set for checks
}

type callKey struct{}

// CallFrom returns the call that a handler's ctx belongs to, or nil outside a handler.
func CallFrom(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

// IdempotencyKey identifies this call to a backend that can ignore repeats. It is the same
// across retries and resumes, and when the model repeats a call that did not succeed but may
// have taken effect. It differs for every other call.
func (c *Call) IdempotencyKey() string {
	thread, turn, id := "", 0, c.ID
	if c.execution != nil {
		first := c.execution.slot.First()
		thread, turn, id = first.Thread, first.Turn, first.Use.ID
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %d %q %q", c.Owner, c.Run, thread, turn, id, c.Tool))
	return hex.EncodeToString(sum[:16])
}

// Note adds a fact about a running call to the journal, such as a retry. The model is not told.
func (c *Call) Note(topic, text string) {
	if c.execution != nil {
		d := c.execution.dispatcher
		d.record(Event{Kind: journal.KindNote, Note: &journal.Note{Topic: topic, Call: c.ID, Text: d.secrets.Hide(text)}})
	}
}

// Output is what a tool returns.
type Output struct {
	Text  string
	Media llm.Content // images, documents and other blocks
	// Structured, if set, is what contracts read in place of Text. The model is shown it when
	// Text is empty.
	Structured json.RawMessage
	// Failure is for a tool that reports failed work as an ordinary result, as run_code does.
	// The same write then waits for approval, as it would after an error.
	Failure journal.Failure
}

// Value returns what contracts read: Structured if it is set, and otherwise Text.
func (o Output) Value() string {
	if o.Structured != nil {
		return string(o.Structured)
	}
	return o.Text
}
