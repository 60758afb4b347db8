package toolgate

import (
	"context"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A stream is a reply in progress.
type stream struct {
	*loop
	ctx     context.Context
	spoke   bool // text or thinking was announced
	ordered bool // a call that cannot start early has come, and later ones wait for it
	early   []*flight
}

func (s *stream) onChunk(chunk llm.Chunk) {
	switch {
	case chunk.Text != "":
		s.spoke = true
		s.announce(Event{Kind: journal.KindText, Thread: s.thread, Text: chunk.Text})
	case chunk.Thinking != "":
		s.spoke = true
		s.announce(Event{Kind: journal.KindThinking, Thread: s.thread, Text: chunk.Thinking})
	case chunk.Block.Type() == "fallback":
		// The model that made the calls so far has declined, so they are void.
		s.drop()
		s.ordered = true
	case !s.ordered:
		if use, ok := chunk.Block.ToolUse(); ok {
			s.startEarly(use)
		}
	}
	s.deliver()
}

// startEarly starts a read whose block has arrived, unless something makes it wait its turn.
func (s *stream) startEarly(use llm.ToolUse) {
	tool := s.gate.checker.tools[use.Name]
	_, broken := llm.InputFault(use.Input)
	if broken || tool == nil || tool.Effect != Read || tool.readsHistory || tool.Approval != nil || s.account.MetersTool(tool.Price) || tool.inner != nil {
		s.ordered = true
		return
	}
	s.mu.Lock()
	slot := s.state.Slot(s.thread, use, false)
	s.mu.Unlock()
	f, err := s.dispatch(s.ctx, slot)
	if f != nil {
		s.early = append(s.early, f)
	}
	s.ordered = err != nil // an error that lasts is met again when the call's turn comes
}

// drop stops the reads that were started for a turn that is not going to use them.
func (s *stream) drop() {
	for _, f := range s.early {
		f.cancel()
	}
	for _, f := range s.early {
		s.await(context.Background(), f.done)
	}
}

func (s *stream) retract(why string) {
	if s.spoke || len(s.transcript.Early) > 0 {
		s.record(Event{Kind: journal.KindRetract, Text: why})
	}
}

// catchUp announces the text of a model that does not stream.
func (s *stream) catchUp(reply *llm.Reply) {
	if !s.spoke && s.wake != nil {
		if text := reply.Content.Text(); text != "" {
			s.announce(Event{Kind: journal.KindText, Thread: s.thread, Text: text})
		}
	}
}
