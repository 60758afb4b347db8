package toolgate

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// mend takes out of the transcript what made the API refuse it, so that the conversation is not
// broken for good. Each mend removes something, so they come to an end. If it was content that
// the user has just sent, the run stops as well: an answer without it would be an answer to
// another question.
func (l *loop) mend(refusal *llm.Error) (mended, stop bool) {
	t := l.transcript
	tooLarge := refusal.Status == http.StatusRequestEntityTooLarge
	if refusal.Status != http.StatusBadRequest && !tooLarge {
		return false, false
	}
	why := l.secrets.Hide(refusal.Message)
	if path, _, _ := strings.Cut(why, " "); strings.Contains(path, ".") && strings.HasSuffix(path, ":") && !strings.HasPrefix(path, "messages.") {
		return false, false // the fault is in another part of the request, such as "tools.0.name:"
	}
	hasThinking := func(m llm.Message) bool { return slices.ContainsFunc(m.Content, llm.Block.IsThinking) }
	if containsAny(why, "signature", "thinking block", "`thinking` block", "redacted_thinking", "cannot be modified") && slices.ContainsFunc(t.Messages, hasThinking) {
		l.record(Event{Kind: journal.KindUnthink, Text: why})
		return true, false
	}

	message, blocks := suspects(t, why, tooLarge)
	if len(blocks) == 0 {
		return false, false
	}
	content, back := slices.Clone(t.Messages[message].Content), len(t.Messages)-1-message
	for _, i := range blocks {
		stop = stop || content[i].Type() != "tool_result" && back == 0
		content[i] = leftOut(content[i], why)
	}
	l.record(Event{Kind: journal.KindAmend, Back: back, Content: content, Text: why})
	return true, stop
}

// suspects returns the message, and the blocks in it, that a refusal is most likely about. The
// API can refuse what it once accepted: a link expires, and many images must be smaller than a few.
func suspects(t *journal.Thread, why string, tooLarge bool) (message int, blocks []int) {
	last, fresh := len(t.Messages)-1, t.Unaccepted()
	var at int
	if n, _ := fmt.Sscanf(why, "messages.%d.content.%d", &message, &at); n == 2 && min(message, at) >= 0 && message <= last &&
		t.Messages[message].Role == llm.User && at < len(t.Messages[message].Content) {
		block := t.Messages[message].Content[at]
		if result, ok := block.ToolResult(); hasMedia(block) || ok && !result.IsError && message == last && fresh != nil {
			return message, []int{at}
		}
	}
	if mentions(why, "download", "downloading") {
		if blocks = where(fresh, hasLink); blocks != nil {
			return last, blocks
		}
		for i, m := range t.Messages {
			if blocks = where(m.Content, hasLink); blocks != nil && m.Role == llm.User {
				return i, blocks
			}
		}
	}
	if tooLarge || mentions(why, "image", "pdf", "document", "media", "base64") {
		return last, where(fresh, hasMedia)
	}
	return 0, nil
}

// shorten halves the longest blocks of a message that overflowed the context, and returns nil if
// the loop should ask again. Compaction is no help with a message that the API has never read.
// A message that is small beside its history is not the cause, and is kept whole.
func (l *loop) shorten(overflow error) error {
	const shortest = 1 << 10
	content := slices.Clone(l.transcript.Unaccepted())
	size, all := bytesIn(content), bytesIn(l.request.System)+bytesIn(l.request.Tools)
	for _, m := range l.transcript.Messages {
		all += bytesIn(m.Content)
	}
	if size <= all/4 {
		return overflow
	}
	longest := slices.MaxFunc(content, func(a, b llm.Block) int { return len(a) - len(b) })
	const why = "it does not fit the model's context window"
	limit, theUsers := max(len(longest)/2, shortest), longest.Type() != "tool_result"
	for i, block := range content {
		switch result, ok := block.ToolResult(); {
		case len(block) <= limit || ok == theUsers:
		case theUsers || len(result.Media) > 0:
			content[i] = leftOut(block, why)
		default:
			kept := int64(len(result.Text)) * int64(limit) / int64(len(block))
			result.Text = strings.ToValidUTF8(result.Text[:kept], "") + "\n[Cut: the rest does not fit the context window.]"
			content[i] = result.Block()
		}
	}
	if bytesIn(content) >= size {
		return overflow
	}
	l.record(Event{Kind: journal.KindAmend, Content: content, Text: "the last message was shortened: " + why})
	if theUsers {
		return &halt{reason: StopContext, detail: "the message was left out, because " + why + "; send a shorter one"}
	}
	return nil
}

func leftOut(block llm.Block, why string) llm.Block {
	if result, ok := block.ToolResult(); ok {
		return llm.ToolResult{ID: result.ID, IsError: true, Text: "The tool did run, but the API could not accept its result: " + why}.Block()
	}
	return llm.Text("[Something that the user sent was left out here, because the API could not accept it.]")
}

func hasMedia(block llm.Block) bool {
	result, ok := block.ToolResult()
	return len(result.Media) > 0 || !ok && block.Type() != "text"
}

func hasLink(block llm.Block) bool {
	result, _ := block.ToolResult()
	return gjson.GetBytes(block, "source.url").Exists() || slices.ContainsFunc(result.Media, hasLink)
}

func where(content llm.Content, test func(llm.Block) bool) (found []int) {
	for i, block := range content {
		if test(block) {
			found = append(found, i)
		}
	}
	return found
}

func bytesIn[T ~[]byte](items []T) (size int) {
	for _, item := range items {
		size += len(item)
	}
	return size
}

func containsAny(text string, words ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// mentions looks for whole words, or their plurals: "immediately" is not about media.
func mentions(text string, words ...string) bool {
	all := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.ContainsFunc(all, func(word string) bool { return slices.Contains(words, strings.TrimSuffix(word, "s")) })
}

func contextFull(err error) bool {
	e, ok := errors.AsType[*llm.Error](err)
	return ok && (e.Status == http.StatusRequestEntityTooLarge || e.Code == "context_length_exceeded" ||
		e.Status == http.StatusBadRequest && containsAny(e.Message, "prompt is too long", "context limit", "context window", "maximum context length"))
}
