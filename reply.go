package toolgate

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

const contextFullText = "the conversation no longer fits the model's context window; turn on compaction or start a new run"

// readReply returns a reply as it may enter the transcript, and the reason to stop after it, if any.
// An error means that the turn is void.
func (l *loop) readReply(reply *llm.Reply, charge spend.Charge) (*llm.Reply, *halt, error) {
	if reply == nil || reply.StopReason == "" {
		return nil, nil, &llm.Error{Message: "the reply ended without a stop reason", Retryable: true}
	}
	turn, err := wire.WellFormed(*reply)
	if err != nil {
		return nil, nil, unusable(err)
	}
	turn.Content = turn.Content.WithoutDeclined()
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
		return turn, nil, cmp.Or(wire.DistinctIDs(uses), l.checkStreamed(uses))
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
	case llm.StopServerTimeout:
		stop = &halt{reason: StopMaxTokens, detail: "the reply was cut off at the API's time limit"}
	case llm.StopContextFull:
		stop = &halt{reason: StopContext, detail: contextFullText}
	default:
		err := &llm.Error{Message: fmt.Sprintf("the reply ended for a reason that toolgate does not know: %q", turn.StopReason)}
		stop = &halt{reason: StopError, detail: err.Error(), err: err}
	}
	if len(uses) > 0 && stop.reason != StopDone {
		stop.detail += "; its call to " + uses[len(uses)-1].Name + " did not run"
	}
	turn.Content = withoutUnanswered(turn.Content)
	return turn, stop, nil
}

// withoutUnanswered removes what the API would expect an answer to, from a turn that gets none.
func withoutUnanswered(content llm.Content) llm.Content {
	content = slices.DeleteFunc(content.WithoutUnfinishedServerCalls(), isToolUse)
	// The API refuses a message that ends in thinking, and lets thinking be dropped from the end.
	for len(content) > 0 && content[len(content)-1].IsThinking() {
		content = content[:len(content)-1]
	}
	return content
}

// checkStreamed refuses a turn that changes a call which has already started, since the call
// would get the result of another.
func (l *loop) checkStreamed(uses []llm.ToolUse) error {
	l.run.mu.Lock()
	defer l.run.mu.Unlock()
	for _, early := range l.transcript.Early {
		i := slices.IndexFunc(uses, func(use llm.ToolUse) bool { return use.ID == early.Use.ID })
		if i < 0 || early.Is(uses[i]) {
			continue
		}
		if early.Use.Name != uses[i].Name || !bytes.Equal(llm.SafeInput(early.Use.Input), uses[i].Input) {
			return unusable(fmt.Errorf("the call %q is not the one that was streamed under that id", early.Use.ID))
		}
	}
	return nil
}

func unusable(why error) error {
	return &llm.Error{Message: "the model's reply cannot be used: " + why.Error()}
}

func isAnswer(reason llm.StopReason) bool {
	return reason == llm.StopEndTurn || reason == llm.StopSequence
}

func isBlock(b llm.Block) bool { return jsontext.Value(b).IsValid() && b.Type() != "" }

func isToolUse(b llm.Block) bool { return b.Type() == "tool_use" }
