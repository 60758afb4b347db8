package llm

import (
	"context"
	"encoding/json"
)

// A Model answers requests. Implement it to bring your own: the agent loop supplies retries,
// budgets and cost.
type Model interface {
	// Name is the model's id, as in the price table.
	Name() string

	// Send makes one attempt and never retries. It may call onChunk, which is never nil, as the
	// reply arrives: from the calling goroutine only. It must not modify or keep req.
	//
	// Each block must be a JSON object with a type; a reply with any other is an error.
	// A call that is passed to onChunk may start at once, so the reply must hold it unchanged.
	// A failure should be an [*Error]. Along with one, Send may return the part of the reply
	// that arrived, for the sake of its usage.
	Send(ctx context.Context, req *Request, onChunk func(Chunk)) (*Reply, error)
}

// A TokenCounter is a [Model] that can estimate a request's input tokens free of charge.
// Budgets use it to hold less.
type TokenCounter interface {
	CountTokens(ctx context.Context, req *Request) (int64, error)
}

// A Recaller is a [Model] with a response cache. The meter asks it first, and a reply that it
// recalls is neither sent for nor paid for.
type Recaller interface {
	Recall(req *Request) *Reply // nil if there is none
}

// A Request is what a model is asked.
type Request struct {
	MaxTokens int
	System    Content
	Tools     []Tool
	Messages  []Message
	Fields    map[string]json.RawMessage // every other member of the body: thinking, tool_choice, ...
	Betas     []string
}

// A Chunk is a piece of a reply in progress. Exactly one field is set.
type Chunk struct {
	Text     string
	Thinking string
	Block    Block // a block that has arrived whole
}

// A Reply is a model's answer.
type Reply struct {
	ID          string          `json:"id,omitempty"`
	Model       string          `json:"model,omitempty"` // the one that answered; empty means the one asked
	Content     Content         `json:"content"`
	StopReason  StopReason      `json:"stop_reason,omitempty"`
	StopDetails json.RawMessage `json:"stop_details,omitempty"`
	Container   json.RawMessage `json:"container,omitempty"`

	// Usage is nil if none arrived. It is final only if StopReason is set.
	Usage *Usage `json:"usage,omitempty"`
}

// A StopReason says why a reply ended. The set is open.
type StopReason string

// The stop reasons that toolgate knows.
const (
	StopEndTurn       StopReason = "end_turn"
	StopSequence      StopReason = "stop_sequence"
	StopToolUse       StopReason = "tool_use"
	StopPauseTurn     StopReason = "pause_turn"
	StopCompaction    StopReason = "compaction"
	StopMaxTokens     StopReason = "max_tokens"
	StopServerTimeout StopReason = "server_timeout"
	StopContextFull   StopReason = "model_context_window_exceeded"
	StopRefusal       StopReason = "refusal"
	StopSchemaFailed  StopReason = "schema_enforcement_failed"
)
