package external

import (
	"slices"

	"github.com/toolgate/toolgate/internal/origin"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/llm"
)

// ReadsOrigin reports whether any rule asks where a value came from.
func (p *Policy) ReadsOrigin() bool { return len(p.trusts) > 0 }

func (p *Policy) addTrust(sources []string) {
	trust, _ := origin.NewTrust(sources...) // the compiler or the checker reports a malformed source
	if !slices.ContainsFunc(p.trusts, trust.Equal) {
		p.trusts = append(p.trusts, trust)
	}
}

// A Transcript is a client's messages as passages, for rules about origin.
//
// A text in the user's role is taken for the user's if it opens the conversation or follows the model's
// answer. Anywhere else, such as beside a tool's result, it is unconfirmed. See [journal.Passage].
type Transcript struct {
	conversation *Conversation
	passages     []placedPassage
	heard        int // how many of them [Transcript.HearUpTo] has added to the history
	replies      int // how many of the messages are the model's
}

type placedPassage struct {
	journal.Passage
	message int   // the index of its message, or -1 for the system prompt
	replies int   // how many of the model's messages come before it
	step    *Step // if it is a result
}

// Transcript divides a client's messages, whose steps are given. It does nothing unless some rule
// reads origin.
func (c *Conversation) Transcript(system llm.Content, messages []llm.Message, steps []Step) *Transcript {
	t := &Transcript{conversation: c}
	if !c.policy.ReadsOrigin() {
		return t
	}
	stepAt := make(map[[2]int]*Step, len(steps))
	for i := range steps {
		if step := &steps[i]; step.Result != nil {
			stepAt[[2]int{step.ResultMessage, step.ResultIndex}] = step
		}
	}
	t.add(-1, passagesOfSystem(system), false)
	isUsersTurn := true
	for i, message := range messages {
		switch message.Role {
		case llm.Assistant:
			t.add(i, passagesOfModel(message.Content), false)
			t.replies++
			isUsersTurn = !slices.ContainsFunc(message.Content, func(b llm.Block) bool { return b.Type() == "tool_use" })
		case llm.System:
			t.add(i, passagesOfSystem(message.Content), t.replies > 0)
		default:
			for j, block := range message.Content {
				if block.Type() == "tool_result" {
					t.addResult(i, block, stepAt[[2]int{i, j}])
					isUsersTurn = false
				}
			}
			t.addOfUser(i, passagesOfUser(message.Content), !isUsersTurn)
		}
	}
	return t
}

func (t *Transcript) add(message int, passages []journal.Passage, unconfirmed bool) {
	for _, p := range passages {
		p.Unconfirmed = unconfirmed && mayVouch(p)
		t.passages = append(t.passages, placedPassage{Passage: p, message: message, replies: t.replies})
	}
}

// addOfUser never confirms a system prompt that stands in the user's role.
func (t *Transcript) addOfUser(message int, passages []journal.Passage, unconfirmed bool) {
	for i, p := range passages {
		t.add(message, passages[i:i+1], unconfirmed || p.Author == journal.ByOperator)
	}
}

func mayVouch(p journal.Passage) bool {
	return p.Author == journal.ByUser || p.Author == journal.ByOperator
}

// addResult takes a result whose call is not in the messages for an outsider's.
func (t *Transcript) addResult(message int, block llm.Block, step *Step) {
	p := journal.Passage{Author: journal.ByOutsider, Content: llm.Content{block}}
	if step != nil {
		p.Author, p.Tool, p.Call, p.Input = journal.ByTool, step.Use.Name, step.Use.ID, step.Use.Input
	}
	if step != nil && step.Recorded != nil { // the client may have edited the call
		p.Tool, p.Input = step.Recorded.Tool, step.Recorded.Input
	}
	t.passages = append(t.passages, placedPassage{Passage: p, message: message, replies: t.replies, step: step})
}

// HearUpTo adds to the history the passages of a message and of all before it, unless it has already.
// It is for a log, which has the whole conversation. For a request, use [Transcript.Reconcile].
func (t *Transcript) HearUpTo(message int) {
	for ; t.heard < len(t.passages) && t.passages[t.heard].message <= message; t.heard++ {
		t.conversation.State.History.Read(t.withOutcome(&t.passages[t.heard]))
	}
}

// withOutcome returns a passage, marked if it is a result that failed or was withheld.
func (t *Transcript) withOutcome(p *placedPassage) journal.Passage {
	switch step := p.step; {
	case step == nil:
	case step.Outcome != nil:
		p.Failed = step.Outcome.Status != journal.StatusOK
	default:
		p.Failed = t.conversation.policy.statusOf(ReadResult(step.Result)) != journal.StatusOK
	}
	return p.Passage
}
