package toolgate

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"

	"github.com/toolgate/toolgate/internal/feedback"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// A Session passes one conversation's calls through a [Gate], for a loop of your own. It holds
// the history that contracts read, so use one for the whole conversation. It is safe for
// concurrent use.
type Session struct {
	dispatcher *dispatcher
	open       sync.RWMutex // held for reading by each call
	closed     bool
}

// Open starts a session, or with [Resume] takes one up again. With a nil store it is recorded
// in memory, and forgotten with the Session.
func (g *Gate) Open(ctx context.Context, store Store, options ...RunOption) (*Session, error) {
	o := newRunOptions(options)
	if err := o.reject("Gate.Open", "Attach", "PauseWhen", "Finish"); err != nil {
		return nil, err
	}
	g, err := g.with(o.tools)
	if err != nil {
		return nil, err
	}
	d, err := newRunOpener(Config{Store: store, Prices: g.prices}).open(ctx, g, o, nil)
	if err != nil {
		return nil, err
	}
	d.direct = true
	return &Session{dispatcher: d}, nil
}

// ID returns the id of the session's run.
func (s *Session) ID() string { return s.dispatcher.run.id }

// Call passes one call through the gate. A refusal or a handler's failure is a result, not an
// error; the error is [ErrApproval], a spent budget, ctx's, or the store's.
//
// A call with the id of an earlier one gets that one's result and does not run again. An empty
// id is replaced by a new one.
func (s *Session) Call(ctx context.Context, use llm.ToolUse) (*journal.Result, error) {
	if use.ID == "" {
		use.ID = "call_" + rand.Text()[:16]
	}
	results, err := s.callAll(ctx, []llm.ToolUse{use})
	return results[0], err
}

// Answer runs the calls of a reply, in its order and as their effects allow, and returns the
// content of the next user message: a tool_result for each. It does so even with an error, so
// the conversation can always go on; or answer the reply again, and only what is left runs.
//
// Nothing runs unless the reply ended in tool_use, since its calls may then be incomplete.
// A call that precedes a fallback block neither runs nor gets a result: send the reply back as
// [llm.Content.WithoutDeclined] gives it.
func (s *Session) Answer(ctx context.Context, reply *llm.Reply) (llm.Content, error) {
	uses := reply.Content.WithoutDeclined().ToolUses()
	s.hearServerResults(reply)
	results := make([]*journal.Result, len(uses))
	var err error
	why := fmt.Sprintf("the reply was cut off (%s)", reply.StopReason)
	if reply.StopReason == llm.StopToolUse {
		results, err = s.callAll(ctx, uses)
		if err != nil {
			why = s.dispatcher.secrets.Hide(err.Error())
		}
	}
	var content llm.Content
	for i, result := range results {
		if result != nil {
			content = append(content, result.Block)
		} else {
			content = append(content, llm.ToolResult{ID: uses[i].ID, Text: feedback.NotRun(why), IsError: true}.Block())
		}
	}
	return content, err
}

// callAll returns a result for each call, or nil for those that an error kept from starting.
func (s *Session) callAll(ctx context.Context, uses []llm.ToolUse) ([]*journal.Result, error) {
	s.open.RLock()
	defer s.open.RUnlock()
	d, results := s.dispatcher, make([]*journal.Result, len(uses))
	if s.closed {
		return results, errRunClosed
	}
	slots, err := d.directSlots(uses)
	if err != nil {
		return results, err
	}
	err = d.runCalls(ctx, slots)
	if saveErr := d.run.save(ctx); saveErr != nil {
		err = saveErr
	}
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	for i, slot := range slots {
		results[i] = slot.Result
		if slot.Started() && slot.Call.Effect != Read {
			results[i] = errorResult(slot, journal.StatusUnknown, feedback.Unknown(slot.Call.Effect, "it has started and not finished")).Result
		}
	}
	return results, err
}

func (d *dispatcher) directSlots(uses []llm.ToolUse) ([]*journal.Slot, error) {
	for i := range uses {
		uses[i].Input = slices.Clone(llm.SafeInput(uses[i].Input)) // the journal keeps it
	}
	d.run.mu.Lock()
	defer d.run.mu.Unlock()
	slots := make([]*journal.Slot, len(uses))
	for i, use := range uses {
		slots[i] = d.run.state.Slot(d.thread, use, true)
		if !slots[i].Is(use) {
			return nil, fmt.Errorf("the id %q belongs to an earlier, different call", use.ID)
		}
	}
	return slots, nil
}

// Pending returns the calls that are waiting for a decision.
func (s *Session) Pending() []journal.Call {
	s.dispatcher.run.mu.Lock()
	defer s.dispatcher.run.mu.Unlock()
	return s.dispatcher.run.state.Pending()
}

// Decide approves or denies a pending call, once. Give the call to the session again to act on it.
func (s *Session) Decide(ctx context.Context, d Decision) error {
	if err := s.dispatcher.run.decide(d); err != nil {
		return err
	}
	return s.dispatcher.run.save(ctx)
}

// Note adds a fact to the journal, durably. The model is not told.
func (s *Session) Note(ctx context.Context, note journal.Note) error {
	note.Text, note.Data = s.dispatcher.secrets.Hide(note.Text), s.dispatcher.secrets.HideBytes(note.Data)
	if err := s.dispatcher.run.recordIfOpen(Event{Kind: journal.KindNote, Note: &note}); err != nil {
		return err
	}
	return s.dispatcher.run.save(ctx)
}

// Hear tells rules about origin of text that your loop gives the model, and of who wrote it: the user's
// messages ([journal.ByUser]), the system prompt ([journal.ByOperator]), and whatever an outsider may have
// written ([journal.ByOutsider]). The session already knows the results of its own calls.
func (s *Session) Hear(ctx context.Context, author journal.Author, text string) error {
	if err := s.dispatcher.run.recordIfOpen(passageBy(author, s.dispatcher.secrets.Hide(text))); err != nil {
		return err
	}
	return s.dispatcher.run.save(ctx)
}

// Close waits for the calls in progress, and frees the run for others to take up.
func (s *Session) Close(ctx context.Context) error {
	s.open.Lock()
	defer s.open.Unlock()
	if s.closed {
		return nil
	}
	s.closed = true
	stop := &journal.Stop{Reason: StopDone}
	if len(s.Pending()) > 0 {
		stop.Reason = StopApproval
	}
	return s.dispatcher.run.stop(ctx, stop)
}
