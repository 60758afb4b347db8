package toolgate

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

const contextFullText = "the conversation no longer fits the model's context window; turn on compaction or start a new run"

// judge returns a reply as it may enter the transcript, and the reason to stop after it, if any.
// An error means that the turn is void.
func (l *loop) judge(reply *llm.Reply, charge spend.Charge) (*llm.Reply, *halt, error) {
	if reply == nil || reply.StopReason == "" {
		return nil, nil, &llm.Error{Message: "the reply ended without a stop reason", Retryable: true}
	}
	turn, err := wellFormed(*reply)
	if err != nil {
		return nil, nil, &llm.Error{Message: "the model's reply cannot be used: " + err.Error()}
	}
	uses := turn.Content.ToolUses()
	if turn.StopReason == llm.StopToolUse && len(uses) == 0 {
		turn.StopReason = llm.StopEndTurn
		if len(turn.Content.UnfinishedServerCalls()) > 0 {
			turn.StopReason = llm.StopPauseTurn
		}
	}

	var stop *halt
	switch turn.StopReason {
	case llm.StopToolUse:
		return turn, nil, distinctIDs(uses)
	case llm.StopPauseTurn, llm.StopCompaction:
		turn.Content = slices.DeleteFunc(turn.Content, isToolUse)
		return turn, nil, nil
	case llm.StopSchemaFailed:
		return nil, nil, &llm.Error{Message: "the API could not hold the reply to its schema", Retryable: true}
	case llm.StopEndTurn, llm.StopSequence:
		stop = &halt{reason: StopDone}
	case llm.StopRefusal:
		turn.Content = nil
		stop = &halt{reason: StopRefusal, detail: "the model declined to answer"}
		if category := gjson.GetBytes(turn.StopDetails, "category").Str; category != "" {
			stop.detail += " (" + category + ")"
		}
	case llm.StopMaxTokens:
		stop = &halt{reason: StopMaxTokens, detail: fmt.Sprintf("the reply was cut off at the limit of %d tokens", l.request.MaxTokens)}
		if charge.LoweredMaxTokens != 0 {
			stop = &halt{reason: StopBudget, detail: fmt.Sprintf("the reply was cut off at %d tokens, all that the budget had left", charge.LoweredMaxTokens)}
		}
	case llm.StopContextFull:
		stop = &halt{reason: StopContext, detail: contextFullText}
	default:
		err := &llm.Error{Message: fmt.Sprintf("the reply ended for a reason that toolgate does not know: %q", turn.StopReason)}
		stop = &halt{reason: StopError, detail: err.Error(), err: err}
	}
	if len(uses) > 0 && stop.reason != StopDone {
		stop.detail += "; its call to " + uses[len(uses)-1].Name + " did not run"
	}
	turn.Content = withoutLooseEnds(turn.Content)
	return turn, stop, nil
}

// wellFormed returns a reply in a form that can be journalled and sent back, whoever wrote the Model.
func wellFormed(reply llm.Reply) (*llm.Reply, error) {
	for _, member := range [...][]byte{reply.StopDetails, reply.Container} {
		if len(member) > 0 && !json.Valid(member) {
			return nil, errors.New("its StopDetails or Container is not valid JSON")
		}
	}
	content := make(llm.Content, 0, len(reply.Content))
	for i, block := range reply.Content {
		// The parser lets repeated keys through: in a call's input they are the gate's to refuse.
		object, err := rawjson.ParseObject(block)
		if err != nil {
			return nil, fmt.Errorf("block %d is %w", i+1, err)
		}
		switch block.Type() {
		case "":
			return nil, fmt.Errorf(`block %d has no "type"`, i+1)
		case "tool_result":
			return nil, fmt.Errorf("block %d is a tool_result, which only the loop may add", i+1)
		case "tool_use":
			if !object.Get("input").IsObject() {
				use, _ := block.ToolUse()
				block = use.Block()
			}
		}
		if !isBlankText(block) {
			content = append(content, block)
		}
	}
	reply.Content = content
	return &reply, nil
}

// withoutLooseEnds removes what the API would expect an answer to, from a turn that gets none.
func withoutLooseEnds(content llm.Content) llm.Content {
	content = slices.DeleteFunc(content.WithoutUnfinishedServerCalls(), isToolUse)
	// The API refuses a message that ends in thinking, and lets thinking be dropped from the end.
	for len(content) > 0 && content[len(content)-1].IsThinking() {
		content = content[:len(content)-1]
	}
	return content
}

// distinctIDs refuses a turn whose results could not be told apart.
func distinctIDs(uses []llm.ToolUse) error {
	seen := make(map[string]bool, len(uses))
	for _, use := range uses {
		if use.ID == "" || seen[use.ID] {
			return &llm.Error{Message: fmt.Sprintf("the reply's tool calls do not have distinct ids (%q)", use.ID), Retryable: true}
		}
		seen[use.ID] = true
	}
	return nil
}

func isAnswer(reason llm.StopReason) bool {
	return reason == llm.StopEndTurn || reason == llm.StopSequence
}

func isBlock(b llm.Block) bool { return jsontext.Value(b).IsValid() && b.Type() != "" }

func isToolUse(b llm.Block) bool { return b.Type() == "tool_use" }

func isBlankText(b llm.Block) bool { return b.Type() == "text" && llm.IsBlank(b.Text()) }
