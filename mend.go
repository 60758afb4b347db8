package toolgate

import (
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// mend takes out of the transcript what made the API refuse it, so that the conversation is not
// broken for good. Each mend removes something, so they come to an end. If it was the user's own
// content, the run stops as well: an answer without it would be an answer to another question.
func (l *loop) mend(refusal *llm.Error) (mended, stop bool) {
	t := l.transcript
	tooLarge := refusal.Status == http.StatusRequestEntityTooLarge
	if refusal.Status != http.StatusBadRequest && !tooLarge {
		return false, false
	}
	why := l.secrets.Hide(refusal.Message)
	hasThinking := func(m llm.Message) bool { return slices.ContainsFunc(m.Content, llm.Block.IsThinking) }
	if containsAny(why, "signature", "thinking block", "`thinking` block", "redacted_thinking", "cannot be modified") && slices.ContainsFunc(t.Messages, hasThinking) {
		l.record(Event{Kind: journal.KindUnthink, Text: why})
		return true, false
	}

	content := slices.Clone(t.Unaccepted())
	suspects := blocksNamed(why, len(t.Messages)-1, content)
	if suspects == nil && (tooLarge || containsAny(why, "image", "pdf", "document", "media", "base64", "download")) {
		suspects = blocksWithMedia(content)
	}
	for _, i := range suspects {
		if result, ok := content[i].ToolResult(); ok {
			content[i] = llm.ToolResult{ID: result.ID, IsError: true,
				Text: "The tool did run, but the API could not accept its result: " + why}.Block()
		} else {
			content[i], stop = llm.Text("[An attachment was left out here, because the API could not accept it.]"), true
		}
	}
	if len(suspects) > 0 {
		l.record(Event{Kind: journal.KindAmend, Content: content, Text: why})
	}
	return len(suspects) > 0, stop
}

// blocksNamed returns the block of the last message that an error points to, as in
// "messages.2.content.0.tool_result...: ...", unless it is plain text or already an error.
func blocksNamed(text string, last int, content llm.Content) []int {
	var message, block int
	if n, _ := fmt.Sscanf(text, "messages.%d.content.%d", &message, &block); n < 2 || message != last || block < 0 || block >= len(content) {
		return nil
	}
	if result, _ := content[block].ToolResult(); result.IsError || content[block].Type() == "text" {
		return nil
	}
	return []int{block}
}

func blocksWithMedia(content llm.Content) []int {
	var found []int
	for i, block := range content {
		if result, ok := block.ToolResult(); len(result.Media) > 0 || !ok && block.Type() != "text" {
			found = append(found, i)
		}
	}
	return found
}

func contextFull(err error) bool {
	e, ok := errors.AsType[*llm.Error](err)
	return ok && (e.Status == http.StatusRequestEntityTooLarge || e.Code == "context_length_exceeded" ||
		e.Status == http.StatusBadRequest && containsAny(e.Message, "prompt is too long", "context limit", "context window", "maximum context length"))
}
