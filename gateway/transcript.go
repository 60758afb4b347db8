package gateway

import (
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/internal/outline"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A transcript is a conversation on its way to the API. It remembers which messages are still the
// client's own, so that those can be passed on as they came.
type transcript struct {
	messages []llm.Message
	// origins has one for each message. It is nil while messages is just what the client sent.
	origins  []origin
	stripped bool // all thinking has been removed
}

// An origin says where a message came from.
type origin struct {
	index  int // in the client's request, or -1 if it is ours
	edited bool
	plain  bool // what an edit put there is plain, as an [outline.Outline] means it
}

// own makes t safe to change.
func (t *transcript) own() {
	if t.origins == nil {
		t.messages, t.origins = slices.Clone(t.messages), make([]origin, len(t.messages))
		for i := range t.origins {
			t.origins[i].index = i
		}
	}
}

// outlineOf returns what is known of a message without reading it.
func (t *transcript) outlineOf(i int, sent *request) outline.Outline {
	switch {
	case t.origins == nil:
		return sent.outlines[i]
	case t.origins[i].index < 0 || t.origins[i].edited:
		return outline.Outline{Plain: t.origins[i].plain}
	}
	return sent.outlines[t.origins[i].index]
}

func (t *transcript) edit(i int, content llm.Content) {
	t.own()
	t.messages[i].Content = content
	t.origins[i] = origin{index: t.origins[i].index, edited: true}
}

func (t *transcript) add(message llm.Message, from origin) {
	t.messages, t.origins = append(t.messages, message), append(t.origins, from)
}

// with returns the transcript followed by messages that the client does not have.
func (t *transcript) with(hidden []llm.Message) *transcript {
	if len(hidden) == 0 {
		return t
	}
	t.own()
	longer := &transcript{slices.Clip(t.messages), slices.Clip(t.origins), t.stripped}
	for _, message := range hidden {
		longer.add(message, origin{index: -1})
	}
	return longer
}

func hasThinking(message llm.Message) bool {
	return message.Role == llm.Assistant && slices.ContainsFunc(message.Content, llm.Block.IsThinking)
}

// stripThinking removes all thinking, which leaves any conversation valid. It reports whether there was some.
func (t *transcript) stripThinking() bool {
	if !slices.ContainsFunc(t.messages, hasThinking) {
		return false
	}
	t.own()
	kept := transcript{origins: []origin{}, stripped: true}
	for i, message := range t.messages {
		from := t.origins[i]
		if hasThinking(message) {
			message.Content, from.edited = slices.DeleteFunc(slices.Clone(message.Content), llm.Block.IsThinking), true
		}
		if len(message.Content) > 0 || !from.edited {
			kept.add(message, from)
		}
	}
	*t = kept
	return true
}

// withholdResults replaces the results that break a rule. It must come before restoreTurns, which moves messages.
func (x *exchange) withholdResults() {
	for _, step := range x.run.steps {
		if !x.settings.Policy.Observe {
			x.withholdInterimResults(step)
		}
		if step.Outcome == nil || step.Outcome.Status != journal.StatusInvalid {
			continue
		}
		x.noteFaults("result", step.Outcome.Tool, step.Outcome.Faults)
		if x.settings.Policy.Observe {
			continue
		}
		withheld := llm.ToolResult{ID: step.Use.ID, Text: feedback.Withheld(step.Outcome.Faults), IsError: true}
		x.outgoing.replace(external.Place{Message: step.ResultMessage, Index: step.ResultIndex}, withheld.Block())
	}
}

// withholdInterimResults hides what a call reports while it runs, if its final result has rules to pass.
func (x *exchange) withholdInterimResults(step external.Step) {
	mayBeRunning := step.Result != nil && step.Outcome == nil
	if !mayBeRunning && len(step.Interim) == 0 || !x.settings.policy.ChecksResults(step.Use.Name) {
		return
	}
	places := step.Interim
	if mayBeRunning && external.IsInterim(step.Result) {
		places = append(slices.Clip(places), external.Place{Message: step.ResultMessage, Index: step.ResultIndex})
	}
	for _, place := range places {
		block := llm.ToolResult{ID: step.Use.ID, Text: "The call is still running. Only its final result can be shown."}.Block()
		x.outgoing.replace(place, llm.Block(rawjson.Value(block).With(rawjson.Member{Name: "status", Value: encodeJSON("running")})))
	}
}

// replace puts a block in the place of another, whose cache marker it takes.
func (t *transcript) replace(place external.Place, block llm.Block) {
	content := slices.Clone(t.messages[place.Message].Content)
	content[place.Index] = markedLike(block, content[place.Index])
	t.edit(place.Message, content)
}

// markedLike gives a block the cache marker of any of those that it replaces.
func markedLike(block llm.Block, replaced ...llm.Block) llm.Block {
	for _, old := range replaced {
		if marker := rawjson.Value(old).Get("cache_control"); marker.IsObject() && !block.IsThinking() {
			return llm.Block(rawjson.Value(block).With(rawjson.Member{Name: "cache_control", Value: marker}))
		}
	}
	return block
}

// restoreTurns puts back the turns and the thinking that the client lacks, so that the API sees what
// it saw before. If some hidden turns no longer fit, it strips all thinking instead.
func (x *exchange) restoreTurns() {
	byCall, byText := storedTurns(x.run.records())
	if len(byCall)+len(byText) == 0 {
		return
	}
	strip, hiddenBefore, steps := false, map[int][]llm.Message{}, x.run.steps
	for i, message := range x.request.Messages {
		if message.Role != llm.Assistant {
			continue
		}
		calls := steps[:countIn(steps, i)]
		steps = steps[len(calls):]
		var stored *journal.Turn
		if len(calls) > 0 && calls[0].Recorded != nil {
			stored = byCall[calls[0].Recorded.ID]
		} else if len(calls) == 0 && len(byText) > 0 {
			stored = byText[x.run.digests.ofTurn(i, message.Content)]
		}
		if stored == nil {
			continue
		}
		hidden := stored.Messages[:len(stored.Messages)-1]
		final := x.fit(stored, i, calls)
		if final == nil {
			strip = strip || len(hidden) > 0
			continue
		}
		x.outgoing.edit(i, final)
		x.outgoing.origins[i].plain = stored.Plain && !x.request.outlines[i].Marked
		if len(hidden) > 0 {
			hiddenBefore[i] = hidden
		}
	}
	if len(hiddenBefore) > 0 {
		var whole transcript
		for i, message := range x.outgoing.messages {
			for _, hidden := range hiddenBefore[i] {
				whole.add(hidden, origin{index: -1})
			}
			whole.add(message, x.outgoing.origins[i])
		}
		x.outgoing = whole
	}
	if strip {
		x.outgoing.stripThinking()
	}
}

// storedTurns returns the turns that have messages to put back: by the id of their first call or,
// if they have none, by their anchor.
func storedTurns(records []journal.Record) (byCall, byText map[string]*journal.Turn) {
	var turns []*journal.Turn
	for i := range records {
		if turn := records[i].Turn; turn != nil && len(turn.Messages) > 0 {
			turns = append(turns, turn)
		}
	}
	byCall, byText = make(map[string]*journal.Turn, len(turns)), map[string]*journal.Turn{}
	for _, turn := range turns {
		if len(turn.Calls) > 0 {
			byCall[turn.Calls[0]] = turn
		} else {
			byText[turn.Anchor] = turn
		}
	}
	return byCall, byText
}

// countIn returns how many of the first steps are in a message, or in any before it.
func countIn(steps []external.Step, message int) (n int) {
	for n < len(steps) && steps[n].Message <= message {
		n++
	}
	return n
}

// fit returns a stored answer as the API made it, to stand in place of the client's message at that
// index. It returns nil if the client has changed the answer's calls, or what came before it.
func (x *exchange) fit(stored *journal.Turn, index int, calls []external.Step) llm.Content {
	final := stored.Messages[len(stored.Messages)-1].Content
	isSameCall := func(id string, call external.Step) bool { return x.request.withoutIDs || apiID(id) == call.Use.ID }
	if len(final) == 0 || !slices.EqualFunc(stored.Calls, calls, isSameCall) || !x.run.digests.fitsAt(stored, index) {
		return nil
	}
	if x.request.withoutIDs {
		final = withIDsOf(calls, final)
	}
	if last := len(final) - 1; x.request.outlines[index].Marked {
		final = append(final[:last:last], markedLike(final[last], x.request.Messages[index].Content...))
	}
	return final
}

// withIDsOf returns a copy of an answer whose calls have the ids of the steps.
func withIDsOf(steps []external.Step, answer llm.Content) llm.Content {
	answer = slices.Clone(answer)
	for i, block := range answer {
		if isCall(block) && len(steps) > 0 {
			answer[i] = llm.Block(rawjson.Value(block).With(rawjson.Member{Name: "id", Value: encodeJSON(steps[0].Use.ID)}))
			steps = steps[1:]
		}
	}
	return answer
}

func isCall(b llm.Block) bool { return b.Type() == "tool_use" }

func isServerCall(b llm.Block) bool { return strings.HasSuffix(b.Type(), "_tool_use") }
