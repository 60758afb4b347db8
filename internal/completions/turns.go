package completions

import (
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// EmptyUserTurn stands for a user's turn with nothing in it. Claude needs one wherever it is to speak,
// and it is put back in the same place on later requests, so that their history matches.
const EmptyUserTurn = "(no message)"

// turns arranges messages as the Messages API demands: user and assistant in turn, starting and
// ending with the user, and each call answered at the start of the next turn.
type turns struct {
	done    []llm.Message
	calls   []openCall     // of the last assistant turn
	placeOf map[string]int // in calls, by id
	said    llm.Content    // all else since that turn
	heard   bool           // a message has come since that turn
}

type openCall struct {
	id     string
	result llm.Block // nil until it is answered
}

// arrange splits off the leading system messages. Later ones stay in place as user text, because
// moving them would spoil the prompt cache and thinking signatures.
func arrange(messages []llm.Message) (system llm.Content, conversation []llm.Message) {
	for len(messages) > 0 && messages[0].Role == llm.System {
		system, messages = append(system, messages[0].Content...), messages[1:]
	}
	t := turns{done: make([]llm.Message, 0, len(messages)+2), placeOf: map[string]int{}}
	for _, m := range messages {
		if m.Role == llm.Assistant {
			t.assistant(m.Content)
		} else {
			t.user(m.Content)
		}
	}
	t.endUserTurn()
	return system, t.done
}

func (t *turns) assistant(content llm.Content) {
	if len(content) == 0 {
		return
	}
	if len(t.calls) > 0 && !t.heard { // parallel calls, a message each
		last := &t.done[len(t.done)-1]
		last.Content = append(last.Content, content...)
	} else {
		t.endUserTurn()
		t.done = append(t.done, llm.Message{Role: llm.Assistant, Content: content})
	}
	for _, b := range content {
		if b.Type() == "tool_use" {
			id := rawjson.Value(b).Get("id").Text()
			t.placeOf[id] = len(t.calls)
			t.calls = append(t.calls, openCall{id: id})
		}
	}
}

func (t *turns) user(content llm.Content) {
	t.heard = true
	for _, b := range content {
		if b.Type() != "tool_result" {
			t.said = append(t.said, b)
			continue
		}
		id := rawjson.Value(b).Get("tool_use_id").Bytes()
		if at, open := t.placeOf[string(id)]; open && t.calls[at].result == nil {
			t.calls[at].result = b
			continue
		}
		// Its call was trimmed away or answered already: the API would refuse it as a result.
		stray, _ := b.ToolResult()
		t.said = append(append(t.said, llm.Text(StrayResult+stray.Text)), stray.Media...)
	}
}

func (t *turns) endUserTurn() {
	content := make(llm.Content, 0, len(t.calls)+len(t.said))
	for _, call := range t.calls {
		if call.result == nil {
			call.result = llm.ToolResult{ID: call.id, Text: feedback.NoResult, IsError: true}.Block()
		}
		content = append(content, call.result)
		delete(t.placeOf, call.id)
	}
	content = append(content, t.said...)
	if len(content) == 0 {
		content = llm.Content{llm.Text(EmptyUserTurn)}
	}
	t.done = append(t.done, llm.Message{Role: llm.User, Content: content})
	t.calls, t.said, t.heard = t.calls[:0], t.said[:0], false
}

// StrayResult begins the text that stands for a result whose call is not in the messages.
const StrayResult = "Result of an earlier tool call: "

// LateSystemLabel begins the text of a system message that is not among the first messages.
const LateSystemLabel = "System: "
