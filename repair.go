package toolgate

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A repair takes out of a transcript what made the API refuse it, so that the conversation is not
// broken for good. The changes are tried on the API first, and recorded only together with the
// reply that they led to: a refusal that had another cause costs the transcript nothing.
type repair struct {
	changes []Event // of the kinds amend and unthink

	// Some refusals say what kind of block is at fault, but not which one. Each candidate is then
	// left out alone, and at last all of them together.
	guess   []Event // tried after changes
	guesses int     // how many have been made
}

// maxSingleGuesses bounds the requests that are spent on finding one bad block among many.
const maxSingleGuesses = 16

func (r *repair) events() []Event { return slices.Concat(r.changes, r.guess) }

// preview returns the transcript with the changes made.
func preview(t *journal.Thread, changes []Event) *journal.Thread {
	if len(changes) == 0 {
		return t
	}
	return t.Preview(changes)
}

// A blockIndex is the place of a block in a transcript.
type blockIndex struct{ message, block int }

// What the loop does after the API has refused a request.
type repairOutcome int

const (
	notRepaired  repairOutcome = iota
	repaired                   // send the request again, with the repair
	inputRemoved               // stop: an answer without the user's content would answer another question
)

// extendRepair adds to r what the refusal calls for. Each step removes something or makes one of
// a bounded number of guesses, so the steps come to an end.
func (l *loop) extendRepair(r *repair, refusal *llm.Error) repairOutcome {
	tooLarge := refusal.Status == http.StatusRequestEntityTooLarge
	if refusal.Status != http.StatusBadRequest && !tooLarge {
		return notRepaired
	}
	why := l.dispatcher.secrets.Hide(refusal.Message)
	if path, _, _ := strings.Cut(why, " "); strings.Contains(path, ".") && strings.HasSuffix(path, ":") && !strings.HasPrefix(path, "messages.") {
		return notRepaired // the fault is in another part of the request, such as "tools.0.name:"
	}
	t := preview(l.transcript, r.changes)
	hasThinking := func(m llm.Message) bool { return slices.ContainsFunc(m.Content, llm.Block.IsThinking) }
	if containsAny(why, "signature", "thinking block", "`thinking` block", "redacted_thinking", "cannot be modified") && slices.ContainsFunc(t.Messages, hasThinking) {
		r.changes = append(r.changes, Event{Kind: journal.KindUnthink, Text: why})
		return repaired
	}

	blocks, exact := rejectedBlocks(t, why, tooLarge)
	usersNew := slices.DeleteFunc(slices.Clone(blocks), func(at blockIndex) bool {
		return at.message != len(t.Messages)-1 || t.Messages[at.message].Content[at.block].Type() == "tool_result"
	})
	switch {
	case len(blocks) == 0:
		return notRepaired
	case len(usersNew) > 0: // there is no retry to wait for, and the user is told
		for _, e := range leaveOut(t, usersNew, why) {
			l.dispatcher.record(e)
		}
		return inputRemoved
	case exact:
		r.changes = append(r.changes, leaveOut(t, blocks, why)...)
		r.guess, r.guesses = nil, 0
		return repaired
	}
	singles := min(len(blocks), maxSingleGuesses)
	switch {
	case r.guesses < singles:
		r.guess = leaveOut(t, blocks[r.guesses:][:1], why)
	case r.guesses == singles && len(blocks) > 1:
		r.guess = leaveOut(t, blocks, why)
	default:
		return notRepaired
	}
	r.guesses++
	return repaired
}

// rejectedBlocks returns the blocks that a refusal points to, newest first. If exact is false, any
// of them may be the one. The API can refuse what it once accepted: a link expires, and many
// images must be smaller than a few.
func rejectedBlocks(t *journal.Thread, why string, tooLarge bool) (blocks []blockIndex, exact bool) {
	last, hasNew := len(t.Messages)-1, t.Unaccepted() != nil
	var at blockIndex
	if n, _ := fmt.Sscanf(why, "messages.%d.content.%d", &at.message, &at.block); n == 2 {
		if min(at.message, at.block) < 0 || at.message > last || t.Messages[at.message].Role != llm.User || at.block >= len(t.Messages[at.message].Content) {
			return nil, false
		}
		block := t.Messages[at.message].Content[at.block]
		if result, ok := block.ToolResult(); hasMedia(block) || ok && !result.IsError && at.message == last && hasNew {
			return []blockIndex{at}, true
		}
		return nil, false
	}
	switch {
	case containsAny(why, "unable to download", "while downloading", "failed to download"):
		return findBlocks(t.Messages, 0, hasLink), false
	case !hasNew:
	case tooLarge:
		return findBlocks(t.Messages, last, hasMedia), false
	case containsAny(why, "could not process image", "unsupported image", "invalid image", "invalid base64 image", "image exceeds", "image dimensions exceed"):
		return findBlocks(t.Messages, last, holds("image")), false
	case containsAny(why, "could not process pdf", "pdf specified", "pdf pages may be"):
		return findBlocks(t.Messages, last, holds("document")), false
	}
	return nil, false
}

// findBlocks returns the blocks that pass the test in the user's messages from first on, newest first.
func findBlocks(messages []llm.Message, first int, test func(llm.Block) bool) (found []blockIndex) {
	for i := len(messages) - 1; i >= first; i-- {
		for j, block := range messages[i].Content {
			if messages[i].Role == llm.User && test(block) {
				found = append(found, blockIndex{i, j})
			}
		}
	}
	return found
}

// leaveOut returns the amendments that replace blocks, which are grouped by message, with a notice.
func leaveOut(t *journal.Thread, blocks []blockIndex, why string) []Event {
	var amendments []Event
	for i, at := range blocks {
		if i == 0 || at.message != blocks[i-1].message {
			amendments = append(amendments, Event{Kind: journal.KindAmend, Back: len(t.Messages) - 1 - at.message,
				Content: slices.Clone(t.Messages[at.message].Content), Text: why})
		}
		content := amendments[len(amendments)-1].Content
		content[at.block] = leftOut(content[at.block], why)
	}
	return amendments
}

// shorten returns an amendment, to be tried like a repair, that halves the longest blocks of a
// message that overflowed the context. The earlier ones are those tried so far.
//
// Compaction is no help with a message that the API has never read.
// A message that is small beside its history is not the cause, and is kept whole.
func (l *loop) shorten(earlier []Event, overflow error) ([]Event, error) {
	const shortest = 1 << 10
	t := preview(l.transcript, earlier)
	content := slices.Clone(t.Unaccepted())
	size, all := bytesIn(content), bytesIn(l.request.System)+bytesIn(l.request.Tools)
	for _, m := range t.Messages {
		all += bytesIn(m.Content)
	}
	if size <= all/4 {
		return nil, overflow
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
		return nil, overflow
	}
	amendment := Event{Kind: journal.KindAmend, Content: content, Text: "the last message was shortened: " + why}
	if theUsers {
		l.dispatcher.record(amendment)
		return nil, &halt{reason: StopContext, detail: "the message was left out, because " + why + "; send a shorter one"}
	}
	return []Event{amendment}, nil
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

// holds returns a test for a block of that type, or a result that contains one.
func holds(blockType string) func(llm.Block) bool {
	isOne := func(block llm.Block) bool { return block.Type() == blockType }
	return func(block llm.Block) bool {
		result, _ := block.ToolResult()
		return isOne(block) || slices.ContainsFunc(result.Media, isOne)
	}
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

func contextFull(err error) bool {
	e, ok := errors.AsType[*llm.Error](err)
	return ok && (e.Status == http.StatusRequestEntityTooLarge || e.Code == "context_length_exceeded" ||
		e.Status == http.StatusBadRequest && containsAny(e.Message, "prompt is too long", "input is too long", "context limit", "context window", "maximum context length"))
}
