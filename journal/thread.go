package journal

import (
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/spend"
)

// A Thread is one agent's transcript, and what is owed in it.
type Thread struct {
	Name     string
	Messages []llm.Message
	Open     []*Slot    // the calls of the last reply, until all have results
	Early    []*Slot    // reads that were started from a reply still in progress
	Last     *llm.Reply // the reply to the last message; nil while one is owed

	Turns     int         // replies since the user last wrote or a limit stopped the run
	Repeats   int         // turns running in which the same calls gave the same results
	Setup     string      // a digest of the system prompt and tools
	Upstream  string      // the one that last answered, which has the prompt in its cache
	Container string      // of the API's code execution
	Expires   time.Time   // when Container does; zero if the API did not say
	Prior     spend.Prior // what the last usage says about the transcript's length

	replies    int
	unanswered int              // calls in Open without a result
	byID       map[string]*Slot // Open and Early
	previous   []*Slot          // the calls of the turn before, to notice a loop
	accepted   int              // messages that the API has accepted, which change only if it refuses them later
	waiting    llm.Content      // what the user wrote while results had to come first
	serverBusy bool             // the API has yet to finish a call of its own
	paused     bool             // the last assistant message is one that the API will go on with
}

// Unaccepted returns the last message's content if it is the user's and the API has not yet
// accepted it.
func (t *Thread) Unaccepted() llm.Content {
	if n := len(t.Messages); n > t.accepted {
		return t.Messages[n-1].Content
	}
	return nil
}

// Sendable reports whether Messages ends in a way that a model can answer.
func (t *Thread) Sendable() bool {
	n := len(t.Messages)
	return n > 0 && len(t.Open) == 0 && (t.paused || t.Messages[n-1].Role == llm.User)
}

// Text returns what the model has said since the last user message. A paused turn takes
// several replies.
func (t *Thread) Text() string {
	var content llm.Content
	for _, m := range slices.Backward(t.Messages) {
		if m.Role != llm.Assistant {
			break
		}
		content = slices.Concat(m.Content, content)
	}
	return content.Text()
}

// Preview returns a copy of the thread as the amend and unthink records would leave it, so that
// they can be tried on the API before they are recorded. The copy is only for reading.
func (t *Thread) Preview(changes []Record) *Thread {
	preview := *t
	preview.Messages = slices.Clone(t.Messages)
	for _, r := range changes {
		switch r.Kind {
		case KindAmend:
			preview.amend(r.Back, r.Content)
		case KindUnthink:
			preview.unthink()
		}
	}
	return &preview
}

// setup drops thinking when the system prompt or tools change, since signatures cover both.
func (t *Thread) setup(digest string) {
	if t.Setup != "" && t.Setup != digest {
		t.unthink()
	}
	t.Setup = digest
}

func (t *Thread) hear(content llm.Content) {
	t.waiting = append(t.waiting, content...)
	t.Turns, t.Repeats, t.previous = 0, 0, nil
	t.deliver()
}

// deliver puts the user's words in the transcript once the API allows them there.
func (t *Thread) deliver() {
	if len(t.waiting) > 0 && len(t.Open) == 0 && !t.serverBusy {
		t.say(t.waiting)
		t.waiting = nil
	}
}

func (t *Thread) say(content llm.Content) {
	t.Last = nil
	if unaccepted := t.Unaccepted(); unaccepted != nil {
		t.amend(0, slices.Concat(unaccepted, content))
		return
	}
	t.Messages = append(t.Messages, llm.Message{Role: llm.User, Content: content})
}

func (t *Thread) amend(back int, content llm.Content) {
	i := len(t.Messages) - 1 - back
	if i < 0 || back < 0 {
		return
	}
	t.Messages[i].Content = content
	if i < t.accepted {
		t.unthink() // later signatures cover it
	}
}

func (t *Thread) unthink() {
	var kept []llm.Message
	for _, m := range t.Messages {
		m.Content = slices.DeleteFunc(slices.Clone(m.Content), llm.Block.IsThinking)
		if len(m.Content) > 0 {
			kept = append(kept, m)
		}
	}
	t.accepted -= len(t.Messages) - len(kept)
	t.Messages, t.Prior = kept, spend.Prior{}
}

func (t *Thread) slot(use llm.ToolUse) *Slot {
	slot := t.byID[use.ID]
	if slot == nil {
		if t.byID == nil {
			t.byID = map[string]*Slot{}
		}
		slot = &Slot{Use: use, Thread: t.Name, Turn: t.replies}
		t.byID[use.ID] = slot
		t.Early = append(t.Early, slot)
	}
	return slot
}

// retract forgets the calls that no reply took up, and returns them.
func (t *Thread) retract() []*Slot {
	dropped := t.Early
	for _, slot := range dropped {
		delete(t.byID, slot.Use.ID)
	}
	t.Early = nil
	return dropped
}

// reply enters the model's turn, and returns the early calls that are not part of it.
func (t *Thread) reply(r *llm.Reply) (dropped []*Slot) {
	inReply := map[*Slot]bool{}
	for _, use := range r.Content.ToolUses() {
		slot := t.slot(use)
		slot.Use, inReply[slot] = use, true
		t.Open = append(t.Open, slot)
		if slot.Result == nil {
			t.unanswered++
		}
	}
	t.Early = slices.DeleteFunc(t.Early, func(slot *Slot) bool { return inReply[slot] })
	dropped = t.retract()

	if len(r.Content) > 0 {
		t.Messages = append(t.Messages, llm.Message{Role: llm.Assistant, Content: r.Content})
		t.serverBusy = len(r.Content.UnfinishedServerCalls()) > 0
		t.paused = t.serverBusy || r.StopReason == llm.StopPauseTurn || r.StopReason == llm.StopCompaction
	} else if t.serverBusy && r.StopReason != llm.StopPauseTurn {
		t.abandonServerCalls()
	}
	t.Last, t.accepted = r, len(t.Messages)
	t.Prior = spend.PriorAfter(len(t.Messages), r.Usage)
	t.replies++
	t.Turns++
	if id := gjson.GetBytes(r.Container, "id").Str; id != "" {
		t.Container, t.Expires = id, gjson.GetBytes(r.Container, "expires_at").Time()
	}
	t.close()
	return dropped
}

// abandonServerCalls takes out the calls that the API ended its turn without finishing. While they
// are there, nothing that the user writes can be sent.
func (t *Thread) abandonServerCalls() {
	for i, m := range slices.Backward(t.Messages) {
		if m.Role == llm.Assistant {
			t.Messages[i].Content = m.Content.WithoutUnfinishedServerCalls()
			break
		}
	}
	t.unthink()
	t.serverBusy, t.paused = false, false
}

// collect notes that one more call has its result.
func (t *Thread) collect(slot *Slot) {
	if len(t.Open) > 0 && t.byID[slot.Use.ID] == slot {
		t.unanswered--
		t.close()
	}
}

// close sends the results back, in the model's order, once every call has one.
func (t *Thread) close() {
	if len(t.Open) > 0 && t.unanswered == 0 {
		results := make(llm.Content, len(t.Open))
		for i, slot := range t.Open {
			results[i] = slot.Result.Block
		}
		t.say(results)
		if !slices.EqualFunc(t.Open, t.previous, sameOutcome) {
			t.Repeats = 0
		}
		t.Repeats++
		t.previous, t.Open = t.Open, nil
		clear(t.byID)
	}
	t.deliver()
}

func sameOutcome(a, b *Slot) bool {
	return a.Use.Name == b.Use.Name && a.Result.Status == b.Result.Status && sameInput(a.Use.Input, b.Use.Input) &&
		gjson.GetBytes(a.Result.Block, "content").Raw == gjson.GetBytes(b.Result.Block, "content").Raw
}

// rest restarts the counts that stopped the run, so that resuming it gets somewhere.
func (t *Thread) rest(reason StopReason) {
	if reason == StopMaxTurns || reason == StopLoop {
		t.Turns, t.Repeats, t.previous = 0, 0, nil
	}
}
