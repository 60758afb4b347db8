package external

import (
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Step is a call in a client's messages, with its result.
type Step struct {
	Use     llm.ToolUse
	Message int // the index of the message that has the call

	Result                     llm.Block // nil if the messages have none
	ResultMessage, ResultIndex int
	// Interim has the places of the results that came before Result, and said that the call was still running.
	Interim []Place

	// Anchor is the name under which the journal would know the call. It is the call's id, unless
	// the caller sets another.
	Anchor string

	// [Conversation.Load] sets the rest.
	Recorded *journal.Call   // the call as it was delivered; nil if it came from elsewhere
	Outcome  *journal.Result // the verdict on Result; nil if there is none, or no rule has a use for it
	IsNews   bool            // the journal has the call and lacks its result

	imported *journal.Call // the call in the history, if it came from elsewhere
}

// A Place is where a block stands in a list of messages.
type Place struct{ Message, Index int }

// IsInterim reports whether a result says that its call is still running, so that another result may follow.
func IsInterim(result llm.Block) bool { return rawjson.Value(result).Get("status").Text() == "running" }

// Steps returns the calls in messages, in order. A result answers the latest call with its id, so
// ids may repeat.
func Steps(messages []llm.Message) []Step {
	turns := 0
	for _, message := range messages {
		if message.Role == llm.Assistant {
			turns++
		}
	}
	steps := make([]Step, 0, turns)
	latest := make(map[string]int, turns)
	for i, message := range messages {
		for j, block := range message.Content {
			switch block.Type() {
			case "tool_use":
				use, _ := block.ToolUse()
				latest[use.ID] = len(steps)
				steps = append(steps, Step{Use: use, Message: i, Anchor: use.ID})
			case "tool_result":
				id := rawjson.Value(block).Get("tool_use_id").Bytes()
				if at, ok := latest[string(id)]; ok {
					steps[at].answer(block, Place{i, j})
				}
			}
		}
	}
	return steps
}

// answer gives the step a result, unless it has its final one.
func (s *Step) answer(result llm.Block, place Place) {
	if s.Result != nil {
		if !IsInterim(s.Result) {
			return
		}
		s.Interim = append(s.Interim, Place{s.ResultMessage, s.ResultIndex})
	}
	s.Result, s.ResultMessage, s.ResultIndex = result, place.Message, place.Index
}

// ReadResult decodes a tool_result block. The usual one, a string, is read in one pass.
// The text is the tool's own, as far as that can be told.
func ReadResult(block llm.Block) (result llm.ToolResult) {
	var content rawjson.Value
	for name, value := range rawjson.Value(block).Members() {
		switch string(name) {
		case "is_error":
			result.IsError = result.IsError || value.IsTrue()
		case "status":
			result.IsError = result.IsError || value.Text() == "failed"
		case "content":
			content = value
		}
	}
	if content.IsArray() {
		result, _ = block.ToolResult()
	} else {
		result.Text = content.Text()
	}
	result.Text = withoutReminders(result.Text)
	return result
}
