package recall

import (
	"slices"

	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
)

// Messages is a conversation on its way upstream.
type Messages struct {
	List []llm.Message
	// Origins has the place of each message in the client's request, or -1. It is nil while
	// List is just what the client sent.
	Origins []Origin
	// Stripped says that all thinking has been removed.
	Stripped bool
}

// An Origin says where a message came from.
type Origin struct {
	Index  int
	Edited bool
}

// own makes m safe to change.
func (m *Messages) own() {
	if m.Origins == nil {
		m.List, m.Origins = slices.Clone(m.List), make([]Origin, len(m.List))
		for i := range m.Origins {
			m.Origins[i].Index = i
		}
	}
}

func (m *Messages) edit(i int, content llm.Content) {
	m.own()
	m.List[i].Content, m.Origins[i].Edited = content, true
}

func (m *Messages) replace(message, at int, block llm.Block) {
	if m.own(); !m.Origins[message].Edited {
		m.edit(message, slices.Clone(m.List[message].Content))
	}
	m.List[message].Content[at] = block
}

// Append adds messages that the client does not have.
func (m *Messages) Append(messages ...llm.Message) {
	m.own()
	for _, message := range messages {
		m.add(message, Origin{Index: -1})
	}
}

func (m *Messages) add(message llm.Message, origin Origin) {
	m.List, m.Origins = append(m.List, message), append(m.Origins, origin)
}

// HasThinking reports whether any of the messages has a thinking block.
func HasThinking(messages []llm.Message) bool {
	return slices.ContainsFunc(messages, func(m llm.Message) bool {
		return m.Role == llm.Assistant && slices.ContainsFunc(m.Content, llm.Block.IsThinking)
	})
}

// StripThinking removes all thinking, which leaves any conversation valid. It reports whether there was some.
func (m *Messages) StripThinking() bool {
	if !HasThinking(m.List) {
		return false
	}
	m.own()
	kept := Messages{Stripped: true}
	for i, message := range m.List {
		origin := m.Origins[i]
		if HasThinking(m.List[i : i+1]) {
			message.Content, origin.Edited = slices.DeleteFunc(slices.Clone(message.Content), llm.Block.IsThinking), true
		}
		if len(message.Content) > 0 || !origin.Edited {
			kept.add(message, origin)
		}
	}
	*m = kept
	return true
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

// Restore puts back the turns and the thinking that the client lacks, so that the API sees what it
// saw before. If some hidden turns are gone or no longer fit, it strips all thinking instead.
func (r *Run) Restore(m *Messages) {
	strip, hidden := r.elsewhere, map[int][]llm.Message{}
	for _, t := range r.turns {
		if before, final, ok := r.stored(t); ok {
			if m.edit(t.index, final); len(before) > 0 {
				hidden[t.index] = before
			}
		} else {
			strip = strip || slices.ContainsFunc(t.parts, func(p part) bool { return p.record != nil && p.record.Hides })
		}
	}
	if len(hidden) > 0 {
		var whole Messages
		for i, message := range m.List {
			for _, before := range hidden[i] {
				whole.add(before, Origin{Index: -1})
			}
			whole.add(message, m.Origins[i])
		}
		*m = whole
	}
	if strip {
		m.StripThinking()
	}
}

// stored returns a turn as the API made it, and the hidden turns before it, if they still fit.
func (r *Run) stored(t turn) (hidden []llm.Message, final llm.Content, ok bool) {
	if len(t.parts) == 0 || t.parts[0].record == nil {
		return nil, nil, false
	}
	kept, calls := t.parts[0].record, t.parts
	if len(kept.turn) == 0 || kept.prefix != r.prefix(t.index) {
		return nil, nil, false
	}
	if calls[0].call == nil {
		calls = nil
	}
	hidden, final = kept.turn[:len(kept.turn)-1], slices.Clone(kept.turn[len(kept.turn)-1].Content)
	for i, block := range final {
		switch {
		case block.Type() != "tool_use":
			continue
		case len(calls) == 0, !r.request.Legacy && idOf(block) != idOf(calls[0].call):
			return nil, nil, false
		case r.request.Legacy:
			final[i] = llm.Block(rawjson.Value(block).With(rawjson.Member{Name: "id", Value: rawjson.Quote(nil, "", idOf(calls[0].call))}))
		}
		calls = calls[1:]
	}
	if last := len(final) - 1; last >= 0 {
		final[last] = markedLike(final[last], r.request.Messages[t.index].Content...)
	}
	return hidden, final, len(calls) == 0 && len(final) > 0
}
