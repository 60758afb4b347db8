package journal

import (
	"encoding/json"
	"time"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Record is one fact about a run. Its Kind says which of the other fields are set.
// Records are shared: do not modify one.
type Record struct {
	// Seq rises with every record of a run, across resumes. It may skip numbers.
	Seq  int64     `json:"seq"`
	Time time.Time `json:"time,omitzero"`
	Kind Kind      `json:"kind"`
	// Thread names the transcript that the record belongs to: "" for the run's own agent,
	// another name for a sub-agent or a member of a chat.
	Thread string `json:"thread,omitempty"`

	Text     string      `json:"text,omitempty"`
	Start    *Start      `json:"start,omitempty"`
	Content  llm.Content `json:"content,omitempty"`
	Back     int         `json:"back,omitempty"`
	Attempt  *Attempt    `json:"attempt,omitempty"`
	Reply    *llm.Reply  `json:"reply,omitempty"`
	Call     *Call       `json:"call,omitempty"`
	Decision *Decision   `json:"decision,omitempty"`
	Result   *Result     `json:"result,omitempty"`
	Note     *Note       `json:"note,omitempty"`
	Stop     *Stop       `json:"stop,omitempty"`

	Authorship *Authorship `json:"authorship,omitempty"`
	Passage    *Passage    `json:"passage,omitempty"`
	Turn       *Turn       `json:"turn,omitempty"`
	Masked     *Masked     `json:"masked,omitempty"`
}

// A Kind says what a record reports. The comment on each names the fields that it sets.
type Kind string

// The kinds of record.
const (
	KindStart    Kind = "start"    // Start: the run began, or the host replaced its context or budgets
	KindSetup    Kind = "setup"    // Text: a digest of the system prompt and tools from here on
	KindMessage  Kind = "message"  // Content, Authorship: the user's turn, whoever wrote it
	KindPassage  Kind = "passage"  // Passage: text that rules about origin need, and that no other record has
	KindText     Kind = "text"     // Text: a piece of the reply in progress; never stored
	KindThinking Kind = "thinking" // Text: a piece of the model's thinking; never stored
	KindAttempt  Kind = "attempt"  // Attempt: a request ended, with its cost
	KindRetract  Kind = "retract"  // Text says why: the text and calls since the last reply are void
	KindReply    Kind = "reply"    // Reply: the model's turn, as it enters the transcript
	KindCall     Kind = "call"     // Call: the gate's verdict; if admitted, the intent to run it
	KindDecision Kind = "decision" // Decision: a pending call was approved or denied
	KindResult   Kind = "result"   // Result: how a call ended
	KindAmend    Kind = "amend"    // Content replaces the user message Back places before the last, which the API refused; Text says why
	KindUnthink  Kind = "unthink"  // Text says why: thinking blocks leave the transcript
	KindNote     Kind = "note"     // Note: a fact that changes no transcript
	KindTurn     Kind = "turn"     // Turn: an answer of the gateway that later requests depend on
	KindMasked   Kind = "masked"   // Masked: values that displays must mask, from text that the run does not keep
	KindStop     Kind = "stop"     // Stop: the run came to rest
)

// Context holds what the host knows about a run, such as who the customer is, as a JSON object.
// The model can neither see nor set it. Once recorded, its numbers are [json.Number] values.
type Context map[string]any

// Start is what a run is given.
type Start struct {
	Run     string         `json:"run"`
	Owner   string         `json:"owner,omitempty"`
	Project Project        `json:"project,omitzero"`
	Context Context        `json:"context,omitempty"`
	Budgets []spend.Budget `json:"budgets,omitempty"`

	// Model is the one that the host chose for this run in place of its usual one, if any.
	Model string `json:"model,omitempty"`

	// Via names the way in of an external run, such as "gateway". It is empty if toolgate runs the tools.
	Via string `json:"via,omitempty"`
	// Policy names the rules that an external run is under. Rules that read the calls of all runs see
	// those of their own policy. It is empty for a config's own rules.
	Policy string `json:"policy,omitempty"`
	// Earlier lists the owner's external runs that this conversation was part of before. Their
	// calls are in its history.
	Earlier []string `json:"earlier,omitempty"`
}

// An Attempt is one request to a model.
type Attempt struct {
	Charge  spend.Charge `json:"charge"`
	Elapsed Duration     `json:"elapsed_ms"`
	Error   string       `json:"error,omitempty"`

	Upstream string  `json:"upstream,omitempty"` // where it was sent, if the model has upstreams
	Prefix   *Prefix `json:"prefix,omitempty"`   // set by the gateway, on the attempt that first answers a request with tools
}

// A Call is the gate's verdict on a tool call.
type Call struct {
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Input is what the handler gets or, if the schema refused it, what the model sent.
	Input    json.RawMessage `json:"input"`
	Sent     json.RawMessage `json:"sent,omitempty"` // what the model sent, if that is not Input
	Effect   Effect          `json:"effect,omitempty"`
	Verdict  Verdict         `json:"verdict"`
	Faults   []Fault         `json:"faults,omitempty"`   // the rules that refused it or, if it is pending, that ask
	Repaired []string        `json:"repaired,omitempty"` // paths of values that arrived as JSON strings
	Reason   string          `json:"reason,omitempty"`   // why a pending call needs approval
	Direct   bool            `json:"direct,omitempty"`   // the host made it; it is in no transcript of ours
	// Timeout is how long an admitted call that is not a read may run. Whoever takes up the run
	// after a crash cannot see its handler, and has only this to go by.
	Timeout Duration `json:"timeout_ms,omitempty"`
	// External is set if somebody else runs the tool.
	External *External `json:"external,omitempty"`
	// Basis has the versions of the keys that the rules read, if they read the calls of all runs. It is
	// not stored. An append that admits the call fails with [ErrOvertaken] if one has changed.
	Basis map[Key]int64 `json:"-"`
}

// Ruling returns the verdict that the rules gave, whether or not it was enforced.
func (c *Call) Ruling() Verdict {
	if c.External != nil && c.External.Observed != "" {
		return c.External.Observed
	}
	return c.Verdict
}

// Overrule admits an external call whatever its verdict, which it keeps as [External.Observed].
func (c *Call) Overrule() {
	if c.Verdict != Admitted {
		c.External.Observed, c.Verdict = c.Verdict, Admitted
	}
}

// delivered reports whether the call was given to a client to run. It is counted at once, since
// its result may never be reported.
func (c *Call) delivered() bool { return c.External != nil && c.External.Anchor != "" }

// HadNoEffect reports whether the call certainly changed nothing and gave nothing, if it ended with the status.
func (c *Call) HadNoEffect(status Status) bool {
	return status == StatusNotRun || status == StatusFailed && c.Effect == Read
}

// Use returns the call as the model made it.
func (c *Call) Use() llm.ToolUse {
	if c.Sent != nil {
		return llm.ToolUse{ID: c.ID, Name: c.Tool, Input: c.Sent}
	}
	return llm.ToolUse{ID: c.ID, Name: c.Tool, Input: c.Input}
}

// An Effect says what running a tool can do.
type Effect string

// The effects. The zero value counts as Write.
const (
	Read       Effect = "read"       // changes nothing
	Idempotent Effect = "idempotent" // twice is the same as once
	Write      Effect = "write"      // must not be repeated
	Unstated   Effect = "unstated"   // of a client's tool that is not known to be any of those
)

// A Verdict is what the gate decided.
type Verdict string

// The verdicts.
const (
	Admitted Verdict = "admitted"
	Refused  Verdict = "refused"
	Pending  Verdict = "pending" // valid, and waiting for approval
)

// A Fault is one reason to refuse a call or a result, or to ask a person about a call.
type Fault struct {
	Rule    string `json:"rule"`           // "schema", or a contract's label
	Path    string `json:"path,omitempty"` // a JSON Pointer into the value
	Message string `json:"message"`
	// Ask means that the call waits for a person, unless another fault refuses it. A result cannot
	// wait, so any fault withholds it.
	Ask bool `json:"ask,omitempty"`
	// Source tells apart the rules that ask and share a name. APE sets it to the constraint as written.
	Source string `json:"source,omitempty"`
}

// The gate's own rules.
const (
	RuleUnknownTool = "unknown-tool" // the call names a tool that the gate does not know
	RuleResultForm  = "result"       // the result does not have the type or form that is declared for it
)

func (f Fault) String() string {
	if f.Path == "" {
		return f.Message
	}
	return f.Path + ": " + f.Message
}

// A Decision settles a pending call.
type Decision struct {
	ID       string `json:"id"` // of the call
	Approved bool   `json:"approved"`
	By       string `json:"by,omitempty"`
	Reason   string `json:"reason,omitempty"` // the model is told the reason for a denial
}

// A Result is how a call ended.
type Result struct {
	ID     string    `json:"id"`
	Tool   string    `json:"tool"`
	Status Status    `json:"status"`
	Block  llm.Block `json:"block,omitempty"` // the tool_result that the model is shown
	// Output is what contracts read, if that is not the text of Block: a structured result,
	// or the whole of one that was cut.
	Output string `json:"output,omitempty"`
	// Cut means that Block holds only the start of the text.
	Cut bool `json:"cut,omitempty"`
	// Unkept means that the output is not in the record: it was too large, or it was a client's.
	Unkept bool `json:"unkept,omitempty"`
	// Failure is set if the status is StatusOK although the output reports that the work failed.
	Failure Failure `json:"failure,omitempty"`
	// Interrupted means that the call's process stopped while it was running, so nobody saw it end.
	Interrupted bool `json:"interrupted,omitempty"`
	// Delivered means that the call was given to a client, which is where the result comes from.
	Delivered bool `json:"delivered,omitempty"`

	Faults  []Fault   `json:"faults,omitempty"` // why the call was refused, or the result is invalid
	Elapsed Duration  `json:"elapsed_ms,omitempty"`
	Price   spend.USD `json:"price_usd,omitempty"` // negative if it gives back [External.Price]
}

// Text returns the tool's whole output where it was kept, and otherwise what the model was shown.
func (r *Result) Text() string {
	if r.Output != "" {
		return r.Output
	}
	return r.Block.Text()
}

// Whole reports whether [Result.Text] is all of what contracts read.
func (r *Result) Whole() bool { return r.Output != "" || !r.Cut && !r.Unkept }

// A Failure marks an output that is an ordinary result to the model but reports failed work, as a
// script's exit code does. A repeat of the call is treated like that of one that returned an error.
type Failure string

// The kinds of failure.
const (
	// FailedUnconfined work may have had any effect.
	FailedUnconfined Failure = "unconfined"
	// FailedInSandbox work can have changed only its own files. Once another call may have changed
	// those, as when a script is tried again after a fix, the same input is no longer a repeat.
	FailedInSandbox Failure = "sandbox"
)

// A Status classifies a result. All but StatusOK reach the model as errors.
type Status string

// The statuses.
const (
	StatusOK      Status = "ok"
	StatusFailed  Status = "failed"  // the handler reported an error
	StatusInvalid Status = "invalid" // it ran, and its result broke a rule
	StatusUnknown Status = "unknown" // it may or may not have taken effect
	StatusNotRun  Status = "not_run" // it certainly had no effect
	StatusRefused Status = "refused" // the input broke the schema or a contract
	StatusDenied  Status = "denied"  // approval was withheld
)

// A Note records something that happened along the way: a retry, an alert, a step of a chat.
type Note struct {
	Topic string          `json:"topic"`
	Call  string          `json:"call,omitempty"` // the id of the call that it concerns
	Text  string          `json:"text,omitempty"`
	Data  json.RawMessage `json:"data,omitempty"`
}

// TopicChat is that of the notes in which a chat records its steps.
const TopicChat = "chat"

// Stop says where a run came to rest. Any run can be resumed.
type Stop struct {
	Run     string     `json:"run"`
	Reason  StopReason `json:"reason"`
	Detail  string     `json:"detail,omitempty"` // for people, when the reason is not StopDone
	Text    string     `json:"text,omitempty"`   // of the last reply
	Cost    spend.Cost `json:"cost"`             // of the whole run so far
	Pending []Call     `json:"pending,omitempty"`
	// Cached is what the replies from the response cache would have cost, by model. Cost leaves it out.
	Cached []spend.Total `json:"cached,omitempty"`
}

// A StopReason says why a run stopped.
type StopReason string

// The reasons to stop.
const (
	StopDone      StopReason = "done"
	StopMaxTurns  StopReason = "max_turns"
	StopLoop      StopReason = "loop"
	StopMaxTokens StopReason = "max_tokens"
	StopContext   StopReason = "context"
	StopRefusal   StopReason = "refusal"
	StopBudget    StopReason = "budget"
	StopApproval  StopReason = "approval"
	StopInput     StopReason = "input"  // a chat is waiting for a person's message
	StopClient    StopReason = "client" // a client has been given calls to run
	StopCancelled StopReason = "cancelled"
	StopError     StopReason = "error"
	StopPaused    StopReason = "paused" // between turns, until a worker takes it up
)

// Ended reports whether the run has had its say, or all the turns and tokens that it was allowed.
// For any other reason it is unfinished: it waits for something, or was interrupted.
func (r StopReason) Ended() bool {
	switch r {
	case StopDone, StopMaxTurns, StopLoop, StopMaxTokens, StopContext, StopRefusal:
		return true
	}
	return false
}
