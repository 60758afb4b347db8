package chat

import (
	"context"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/spend"
)

// Config describes a [Chat].
type Config struct {
	Agents []Agent
	// Conversations are held in order. Each opens with the summaries of those before it.
	Conversations []Conversation

	// Human asks a person for a message. If it is nil or returns [ErrNoHuman], the chat stops
	// with [toolgate.StopInput], and the message of a resume is the answer.
	Human func(ctx context.Context, q Question) (string, error)

	// Budgets cap the whole chat. An agent's own budgets cap its share.
	Budgets []spend.Budget
	// Project is recorded with each new run; see [toolgate.Config.Project].
	Project journal.Project
	// These default to the agents' own.
	Store    toolgate.Store
	Prices   spend.Prices
	OnAlert  func(spend.Alert)
	Observer toolgate.Observer
	Approver toolgate.Approver
}

// An Agent takes part in conversations. Its reply is the first that it gets from: Reply, a
// person, the tool calls that it was sent, Nested, Code, its model, and DefaultReply.
type Agent struct {
	Name        string
	Description string // for choosing a group's next speaker; defaults to LLM.System

	// LLM is the agent's model, if it has one, and the tools that the model is offered.
	LLM toolgate.Config
	// Executes names tools of other agents that this one runs for them, so that it can stop or
	// ask its person first. An agent runs by itself the tools that nobody present executes.
	Executes []string
	// Code, made by code.Tool, runs the fenced blocks in the messages that the agent receives.
	Code toolgate.Tool

	HumanInput HumanInput // "" means Never
	// IsTermination reports whether a received message ends the conversation. It must depend on
	// the message alone. The default is [EndsInTerminate].
	IsTermination func(Message) bool
	// MaxAutoReplies limits the replies in a row that no person gave. 0 means 100; see [NoAutoReplies].
	MaxAutoReplies int

	// Reply, if set, may answer in the agent's place. It returns "" to leave the answer to the agent.
	Reply func(ctx context.Context, history []Message) (string, error)
	// Nested lists conversations that the agent holds aside to find its reply. The first that applies is used.
	Nested []Nested
	// DefaultReply is said when nothing else applies. Without one, the agent ends a conversation
	// of two, and passes its turn in a group.
	DefaultReply string
}

// NoAutoReplies is the MaxAutoReplies of an agent that never replies by itself.
const NoAutoReplies = -1

// HumanInput says when an agent asks its person.
type HumanInput string

// The modes of human input. The answer "exit" ends the conversation. An empty answer ends it
// after a termination message, and otherwise lets the agent reply by itself.
const (
	Never       HumanInput = "never"     // stop at a termination message or MaxAutoReplies
	OnTerminate HumanInput = "terminate" // ask in those two cases
	Always      HumanInput = "always"    // ask at every turn
)

// AssistantPrompt is the system prompt of an [Assistant] that is given none.
const AssistantPrompt = `You solve tasks with your tools, your own knowledge and code.
If the other side runs code, send one complete Python or shell script in a fenced block tagged python or sh, and have it print what you need. Nobody will edit it. To keep it as a file, start it with the line "# filename: NAME". If it fails, send the whole script again, corrected.
When the task is done, give the answer and end your message with the word TERMINATE.`

// Assistant returns an agent that answers with a model and never asks a person.
func Assistant(name string, config toolgate.Config) Agent {
	agent := Agent{Name: name, LLM: config}
	if config.System == "" {
		agent.LLM.System, agent.Description = AssistantPrompt, "A general assistant that can use tools and write code."
	}
	return agent
}

// UserProxy returns an agent with no model, which stands for a person and executes the named tools.
func UserProxy(name string, input HumanInput, executes ...string) Agent {
	return Agent{Name: name, HumanInput: input, Executes: executes}
}

// A Conversation is opened by From, and is held either with To or in Group.
type Conversation struct {
	From, To string
	Group    *Group
	// Message opens the conversation. The default is the run's message or, when nested, the one
	// that the agent is answering. The run's message, if given, always opens the first.
	Message string
	// MaxTurns limits the round trips of two agents, or the messages of a group, the opener
	// included. 0 means no limit for two agents, and 10 for a group.
	MaxTurns int
	Summary  Summary
}

// A Group is agents who all hear every message.
//
// Each hears another's message as a user turn that starts with the speaker's name.
type Group struct {
	Members   []string
	Selection Selection // "" means Auto, unless Select is set
	// Select names the next speaker from the candidates, or returns "" to end the conversation.
	Select func(ctx context.Context, history []Message, candidates []string) (string, error)
	// Transitions lists who may speak after each member. If it is set, the conversation ends
	// after a member that has no entry.
	Transitions map[string][]string
	NoRepeat    bool // nobody speaks twice running
	// Manager is the model that chooses under Auto. The default is the first member's model.
	Manager toolgate.Config
	// IsTermination reports whether a message ends the conversation. The default is [EndsInTerminate].
	IsTermination func(Message) bool
}

// A Selection is a way to choose a group's next speaker. Tool calls always go to the member that
// executes them, and a sole candidate speaks without anyone being asked.
type Selection string

// The selections.
const (
	Auto       Selection = "auto" // a model chooses; after three bad answers, the next in order speaks
	RoundRobin Selection = "round_robin"
	Random     Selection = "random"
	Manual     Selection = "manual" // a person chooses
)

// Nested is conversations whose last summary becomes an agent's reply.
//
// Inside them, the same agent does not nest again.
type Nested struct {
	Trigger       []string // the senders that it applies to; empty means all
	Conversations []Conversation
}

// Summary says how a conversation is summed up.
type Summary struct {
	Method SummaryMethod // "" means LastMessage, unless Func is set
	Prompt string        // for Reflection
	Func   func(ctx context.Context, history []Message) (string, error)
}

// A SummaryMethod is a way to sum up a conversation.
type SummaryMethod string

// The methods.
const (
	LastMessage SummaryMethod = "last_message" // without its closing TERMINATE
	Reflection  SummaryMethod = "reflection"   // one more request, to the first participant with a model
	NoSummary   SummaryMethod = "none"
)
