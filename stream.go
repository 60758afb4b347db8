package toolgate

import (
	"context"

	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A stream is a reply in progress. It passes the text on to the listener, and starts the reads whose
// blocks have arrived.
type stream struct {
	loop    *loop
	ctx     context.Context
	spoke   bool // text or thinking was announced
	ordered bool // a call that cannot start early has come, and later ones wait for it
	early   []*execution
}

func (s *stream) onChunk(chunk llm.Chunk) {
	switch {
	case chunk.Text != "":
		s.spoke = true
		s.announce(journal.KindText, chunk.Text)
	case chunk.Thinking != "":
		s.spoke = true
		s.announce(journal.KindThinking, chunk.Thinking)
	case chunk.Block.Type() == "fallback":
		// The model that made the calls so far has declined, so they are void.
		s.drop()
		s.ordered = true
	case !s.ordered:
		if use, ok := chunk.Block.ToolUse(); ok {
			s.startEarly(use)
		}
	}
	s.loop.dispatcher.notifyListener()
}

// startEarly starts a read whose block has arrived, unless something makes it wait its turn.
func (s *stream) startEarly(use llm.ToolUse) {
	d, r := s.loop.dispatcher, s.loop.run
	tool := d.gate.checker.tools[use.Name]
	_, broken := llm.InputFault(use.Input)
	if broken || tool == nil || tool.Effect != Read || tool.readsHistory || tool.Approval != nil || d.account.MetersTool(tool.Price) || tool.inner != nil {
		s.ordered = true
		return
	}
	r.mu.Lock()
	slot := r.state.Slot(d.thread, use, false)
	r.mu.Unlock()
	x, err := d.dispatch(s.ctx, slot)
	if x != nil {
		s.early = append(s.early, x)
	}
	s.ordered = err != nil // an error that lasts is met again when the call's turn comes
}

// drop stops the reads that were started for a turn that is not going to use them.
func (s *stream) drop() {
	for _, x := range s.early {
		x.cancel()
	}
	for _, x := range s.early {
		s.loop.dispatcher.await(context.Background(), x.done)
	}
}

// retract tells the journal and the listener that what has streamed so far is void.
func (s *stream) retract(why string) {
	if s.spoke || len(s.loop.transcript.Early) > 0 {
		s.loop.dispatcher.record(Event{Kind: journal.KindRetract, Text: why})
	}
}

// announceIfUnstreamed announces the text of a model that does not stream.
func (s *stream) announceIfUnstreamed(reply *llm.Reply) {
	if !s.spoke && s.loop.run.wake != nil {
		if text := reply.Content.Text(); text != "" {
			s.announce(journal.KindText, text)
		}
	}
}

func (s *stream) announce(kind journal.Kind, text string) {
	s.loop.run.announce(Event{Kind: kind, Thread: s.loop.dispatcher.thread, Text: text})
}
