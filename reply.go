package toolgate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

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
	turn := *reply
	turn.Content = slices.DeleteFunc(slices.Clone(reply.Content), isBlankText)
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
		return &turn, nil, distinctIDs(uses)
	case llm.StopPauseTurn, llm.StopCompaction:
		turn.Content = slices.DeleteFunc(turn.Content, isToolUse)
		return &turn, nil, nil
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
	return &turn, stop, nil
}

// withoutLooseEnds removes what the API would expect an answer to, from a turn that gets none.
func withoutLooseEnds(content llm.Content) llm.Content {
	for _, i := range slices.Backward(content.UnfinishedServerCalls()) {
		content = slices.Delete(content, i, i+1)
	}
	content = slices.DeleteFunc(content, isToolUse)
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

func isToolUse(b llm.Block) bool { return b.Type() == "tool_use" }

func isBlankText(b llm.Block) bool { return b.Type() == "text" && llm.IsBlank(b.Text()) }

func containsAny(text string, words ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}
