package chat

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/events"
	"github.com/toolgate/toolgate/spend"
)

// A Chat is agents and the conversations that they hold. It is safe for concurrent use, and one
// serves any number of runs.
type Chat struct {
	host  *toolgate.Host
	plans []*plan
	human func(context.Context, Question) (string, error)
}

// A Question is what a person is asked.
type Question struct {
	Agent      string   // whom the person speaks for; empty when they choose a speaker
	Last       Message  // what was said last
	Candidates []string // the speakers to choose from
	Prompt     string   // says what the answers do
}

// ErrNoHuman is what [Config.Human] returns to leave the chat waiting for an answer.
var ErrNoHuman = errors.New("nobody is there to answer")

// A Result is where a chat came to rest. Its Text is the summary, and its Stop is
// [toolgate.StopDone] once every conversation has ended, for whichever reason.
type Result struct {
	toolgate.Result
	// Outcome is that of the last conversation, as far as it got.
	Outcome
	Conversations []Outcome // each that began, without those that were nested
	HumanInputs   []string
	// ByAgent is the cost and tokens for each agent, named in Part, and model. The cost of choosing
	// speakers is under "manager".
	ByAgent []spend.Total
}

// An Outcome is what a conversation came to.
type Outcome struct {
	History []Message
	Summary string
	End     End // empty if it has not ended
}

// An End says why a conversation ended.
type End string

// The ends.
const (
	Terminated     End = "terminated" // by a termination message
	Exited         End = "exit"       // by a person
	MaxTurns       End = "max_turns"
	MaxAutoReplies End = "max_auto_replies"
	NothingToSay   End = "nothing_to_say"
	NoSpeaker      End = "no_speaker"
)

// An Event is something that happened in a chat.
type Event struct {
	toolgate.Event
	Message *Message `json:"message,omitempty"` // set when an agent has said something
	Final   *Result  `json:"-"`                 // set on the last event
}

// Run holds the conversations, opening with message. Errors and options are those of
// [toolgate.Agent.Run].
//
// With [toolgate.Resume], it goes on from where the chat stopped. A message is then the answer
// that the chat was waiting for or, if the chat was done, takes up its last conversation again.
//
// Prompts, models and budgets may change before a resume, but a change that would have altered the
// turns already taken is refused.
func (c *Chat) Run(ctx context.Context, message string, options ...toolgate.RunOption) (Result, error) {
	return c.run(ctx, message, options, nil)
}

// Stream is [Chat.Run], yielding events as they happen. The last is a [toolgate.EventStop], after
// which comes the error, if there is one. Leaving the loop early cancels the run.
func (c *Chat) Stream(ctx context.Context, message string, options ...toolgate.RunOption) iter.Seq2[Event, error] {
	return events.Seq(ctx, func(ctx context.Context, listener func(Event)) error {
		var last Event
		result, err := c.run(ctx, message, options, func(e toolgate.Event) {
			if e.Kind == toolgate.EventStop {
				last.Event = e
			} else {
				listener(Event{Event: e, Message: messageOf(e)})
			}
		})
		if last.Stop != nil {
			last.Final = &result
			listener(last)
		}
		return err
	})
}

// Store returns where the chat keeps its runs.
func (c *Chat) Store() toolgate.Store { return c.host.Store() }

// Decide is [toolgate.Agent.Decide] for a chat.
func (c *Chat) Decide(ctx context.Context, run string, d toolgate.Decision, options ...toolgate.RunOption) error {
	return c.host.Decide(ctx, run, d, options...)
}

func (c *Chat) run(ctx context.Context, message string, options []toolgate.RunOption, listener func(toolgate.Event)) (Result, error) {
	r := &run{ctx: ctx, human: c.human, message: message, threads: map[string]int{}, nesting: map[*agent]bool{}}
	rested, err := c.host.Run(ctx, func(shared *toolgate.SharedRun) (string, error) { return r.converse(shared, c.plans) }, listener, options...)
	if rested.Run == "" {
		return Result{}, err
	}
	// A chat that had ended before Finish is not gone through again, and has only its summary.
	result := Result{Result: rested, Outcome: Outcome{Summary: rested.Text}, HumanInputs: r.inputs}
	for _, conversation := range r.held {
		result.Outcome = Outcome{conversation.history, conversation.summary.text, conversation.end}
		result.Conversations = append(result.Conversations, result.Outcome)
	}
	byAgent, ledgerErr := c.costByAgent(context.WithoutCancel(ctx), rested.Run)
	result.ByAgent = byAgent
	if err == nil {
		err = ledgerErr
	}
	return result, err
}

func (c *Chat) costByAgent(ctx context.Context, run string) ([]spend.Total, error) {
	totals, err := c.Store().Ledger().Totals(ctx, spend.Filter{Run: run}, spend.ByPart, spend.ByModel)
	if err != nil {
		return nil, fmt.Errorf("reading the chat's cost by agent: %w", err)
	}
	rows := make([]spend.Row, len(totals))
	for i, total := range totals { // an agent's sub-agents are nested in its part
		part, _, _ := strings.Cut(strings.TrimPrefix(total.Part, "/"), "/")
		name, _ := url.PathUnescape(part)
		rows[i] = spend.Row{Part: name, Model: total.Model, Tool: total.Tool, Amounts: total.Amounts}
	}
	return slices.DeleteFunc(spend.Sum(rows, spend.ByPart, spend.ByModel), func(t spend.Total) bool { return t.Amounts == spend.Amounts{} }), nil
}
