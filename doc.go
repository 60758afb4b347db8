// Package toolgate runs a model's tool calls for programs that touch real money and real data.
// The model proposes; the runtime decides what runs, what it may cost, and records it.
//
// Define tools with [Func], or as [Tool] values with a JSON Schema. Give them to [NewAgent] for
// a whole agent loop, or to [NewGate] to guard the calls of a loop of your own.
//
// For maintainers: docs/architecture.md maps the files, execution.go describes the states of a
// call, and run.go the locks.
package toolgate

import "github.com/toolgate/toolgate/journal"

// The journal's names that most programs need.
type (
	// An Event is something that happened in a run. Apart from the pieces of a reply in
	// progress, events are the journal's records.
	Event = journal.Record
	// Context holds what the host knows about a run. The model can neither see nor set it.
	Context = journal.Context
	// History is a run's earlier calls and results, as contracts see them.
	History = journal.History
	// A Fault is one reason to refuse a call or a result.
	Fault = journal.Fault
	// A Decision approves or denies a pending call.
	Decision = journal.Decision
	// An Effect says what running a tool can do.
	Effect = journal.Effect
	// A StopReason says why a run stopped.
	StopReason = journal.StopReason
)

// The kinds of event that a display needs. Package journal lists them all.
const (
	EventText     = journal.KindText     // Text is a piece of the reply
	EventThinking = journal.KindThinking // Text is a piece of the model's thinking
	EventRetract  = journal.KindRetract  // discard the text since the last EventReply
	EventReply    = journal.KindReply    // Reply is the model's whole turn
	EventCall     = journal.KindCall     // Call is a tool call and the gate's verdict
	EventResult   = journal.KindResult   // Result is how a call ended
	EventStop     = journal.KindStop     // Stop is how the run ended; always last
)

// The effects.
const (
	// Read changes nothing. It may overlap other reads, be retried, and start while the reply
	// is still streaming.
	Read = journal.Read
	// Idempotent has the same effect twice as once, so it may be retried.
	Idempotent = journal.Idempotent
	// Write is retried only when its handler says that nothing happened. It is the default.
	Write = journal.Write
)

// The reasons for a run to stop. It can be resumed after any of them.
const (
	StopDone      = journal.StopDone      // the model finished its answer
	StopMaxTurns  = journal.StopMaxTurns  // Config.MaxTurns was reached
	StopLoop      = journal.StopLoop      // the same calls kept giving the same results
	StopMaxTokens = journal.StopMaxTokens // the reply was cut off at Config.MaxTokens
	StopContext   = journal.StopContext   // the context window is full
	StopRefusal   = journal.StopRefusal   // the model declined
	StopBudget    = journal.StopBudget    // a cap leaves too little to go on
	StopApproval  = journal.StopApproval  // calls are waiting for a decision
	StopInput     = journal.StopInput     // a chat is waiting for a person's message
	StopPaused    = journal.StopPaused    // see Prepare and PauseWhen
	StopCancelled = journal.StopCancelled // the caller's context ended
	StopError     = journal.StopError     // the model or the store failed
)
