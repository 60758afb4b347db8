// Package toolgate runs a model's tool calls for programs that touch real money and real data. The
// model proposes; the runtime decides what runs, what it may cost, and records it.
//
// Define a tool with [Func], give it to [NewAgent], and call [Agent.Run]:
//
//	type Refund struct {
//		Order  string `json:"order"`
//		Amount int    `json:"amount" jsonschema:"minimum=1"`
//	}
//	refund := toolgate.Func("refund", "Refunds an order.",
//		func(ctx context.Context, in Refund) (string, error) { return "refunded", nil },
//		toolgate.NeedsApprovalIf(func(in Refund) bool { return in.Amount > 100 }))
//	agent, err := toolgate.NewAgent(toolgate.Config{
//		Model:   claude.New("claude-sonnet-5-6"),
//		Tools:   []toolgate.Tool{refund},
//		Budgets: []spend.Budget{{Run: 50 * spend.Cent}},
//	})
//	result, err := agent.Run(ctx, "Refund 20 on order A-17.")
//	fmt.Println(result.Stop, result.Text, result.Cost)
//
// The handler sees only input that passed the whole schema and every contract. The model is told what
// was wrong with any other call, and can try again. A run that stops, whether for approval, a budget, a
// cancel or a crash, goes on with [Resume].
//
// # Order of calls
//
// A tool is a [Write] unless it says otherwise. A write starts once the reply has ended and the call is
// stored. It waits for the calls before it, and later calls wait for it. A [Read] overlaps other reads,
// and starts while the reply is still streaming, unless it has a price, an approval or a contract that
// reads history, or there is a cap on tool calls. A cancel stops reads and idempotent calls, and lets a
// write that has started finish within its timeout.
//
// # Failed writes
//
// A write that fails may still have taken effect. After [NoEffect], it may be tried again. After
// [OutcomeUnknown], a timeout, a panic or a crash, every further call to that tool in the run waits for
// approval. After any other error, only the same call waits: one with the same tool and input, whatever
// its spacing, order of keys or spelling of numbers.
//
// # Where to go next
//
//   - [Require], [AskUnless] and [RequireAcrossRuns] add contracts in Go. Package ape reads them from
//     files.
//   - [Ask] returns a typed answer, and [Agent.AsTool] makes a sub-agent. Package chat has several
//     agents talk.
//   - [NewGate] guards the calls of a loop of your own.
//   - Package store keeps runs on disk, spend describes budgets, and guard adds retries and rate
//     limits.
//   - The packages under tools make tools of programs, HTTP endpoints, OpenAPI operations and MCP
//     servers.
//   - Package toolgatetest stands in for Claude, so that tests and the examples here need no key.
//
// For maintainers: docs/architecture.md maps the files, execution.go describes the states of a call,
// and run.go the locks.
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
