package config

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/internal/wire"
)

// A Conversation is one entry of a chat.
type Conversation struct {
	source

	From          string   `yaml:"from" doc:"The agent that opens it."`
	To            string   `yaml:"to" doc:"The agent that it is held with."`
	Group         *Group   `yaml:"group" doc:"The group that it is held in."`
	Message       string   `yaml:"message" secrets:"refuse" doc:"The opening message. The default is the command's or, when nested, the one being answered."`
	MaxTurns      Positive `yaml:"max_turns" doc:"The most round trips of two agents, or messages of a group. The default is no limit for two, and 10 for a group."`
	Summary       string   `yaml:"summary" jsonschema:"example=last_message,example=reflection,example=none" doc:"How it is summed up: last_message, the default, reflection or none."`
	SummaryPrompt string   `yaml:"summary_prompt" secrets:"refuse" doc:"What the model is asked for a reflection."`
}

// A Group is agents who all hear every message.
type Group struct {
	source

	Members     []string            `yaml:"members" doc:"The agents in it."`
	Selection   string              `yaml:"selection" jsonschema:"example=auto,example=round_robin,example=random,example=manual" doc:"Who chooses the next speaker: auto, the default, for a model; round_robin; random; or manual, for a person."`
	Transitions map[string][]string `yaml:"transitions" doc:"Who may speak after each member. The conversation ends after a member that has no entry."`
	NoRepeat    bool                `yaml:"no_repeat" doc:"true keeps anyone from speaking twice running."`
	Model       string              `yaml:"model" doc:"The model that chooses speakers. The default is the first member's."`
	System      string              `yaml:"system" secrets:"refuse" doc:"What that model is told about how to choose."`
	TerminateOn string              `yaml:"terminate_on" doc:"A regular expression. A message that matches ends the conversation, in place of one that ends in TERMINATE."`
}

// Nested is conversations whose last summary becomes an agent's reply.
type Nested struct {
	source

	Trigger []string       `yaml:"trigger" doc:"The senders that it applies to. The default is all."`
	Chat    []Conversation `yaml:"chat" doc:"The conversations, in order."`
}

func (v *Conversation) validate() Faults {
	faults := v.oneOf("summary", &v.Summary, string(chat.LastMessage), string(chat.Reflection), string(chat.NoSummary))
	if !v.has("from") || v.has("to") == v.has("group") {
		faults = append(faults, v.start.faultf("a conversation needs from, and either to or group"))
	}
	if v.has("summary_prompt") && v.Summary != string(chat.Reflection) {
		faults = append(faults, v.at("summary_prompt").faultf("summary_prompt belongs to summary: reflection"))
	}
	return faults
}

func (g *Group) validate() Faults {
	return append(g.oneOf("selection", &g.Selection, string(chat.Auto), string(chat.RoundRobin), string(chat.Random), string(chat.Manual)),
		g.checkPattern(g.TerminateOn)...)
}

func (s *source) checkPattern(pattern string) Faults {
	_, err := regexp.Compile(pattern)
	return faultsOf(s.at("terminate_on"), err)
}

// matching returns nil, which is the default test, for an empty pattern.
func matching(pattern string) func(chat.Message) bool {
	if pattern == "" {
		return nil
	}
	re := regexp.MustCompile(pattern) // checked when it was read
	return func(m chat.Message) bool { return re.MatchString(m.Text) }
}

// checkChat reports the names of agents that do not exist.
func (c *Config) checkChat() (faults Faults) {
	conversations := slices.Clone(c.Chat)
	for i, a := range c.Agents {
		if c.agent(a.Name) != &c.Agents[i] {
			faults = append(faults, a.start.faultf("there is already an agent named %q", a.Name))
		}
		for _, nested := range a.Nested {
			faults = append(faults, c.findAgents(nested.at("trigger"), nested.Trigger...)...)
			conversations = append(conversations, nested.Chat...)
		}
	}
	for _, v := range conversations {
		if v.broken {
			continue
		}
		faults = append(faults, c.findAgents(v.at("from"), v.From)...)
		if v.Group == nil {
			faults = append(faults, c.findAgents(v.at("to"), v.To)...)
		} else {
			faults = append(faults, c.findAgents(v.Group.at("members"), v.Group.Members...)...)
		}
	}
	return faults
}

// NewChat returns the config's chat. Of base, the store, budgets, approver and human are used.
// The error is [Faults].
func (s *Toolset) NewChat(base chat.Config) (*chat.Chat, error) { return s.newChat(base, true) }

// checkChat reports what would stop [Toolset.NewChat], if there is a chat.
func (s *Toolset) checkChat() error {
	if len(s.config.Chat) == 0 {
		return nil
	}
	_, err := s.newChat(chat.Config{Store: toolgate.NewMemoryStore()}, false)
	return err
}

func (s *Toolset) newChat(config chat.Config, live bool) (*chat.Chat, error) {
	c := s.config
	if len(c.Chat) == 0 {
		return nil, Faults{Position{File: c.start.File}.faultf("the config has no chat")}
	}
	var faults Faults
	config.Prices, config.Conversations = c.priceTable(), c.conversations(c.Chat, live)
	for i := range c.Agents {
		agent, found := s.chatAgent(&c.Agents[i], live)
		config.Agents, faults = append(config.Agents, agent), append(faults, found...)
	}
	if len(faults) > 0 {
		return nil, c.report(faults)
	}
	made, err := chat.New(config)
	if err != nil {
		return nil, c.report(faultsOf(c.at("chat"), err))
	}
	return made, nil
}

func (s *Toolset) chatAgent(a *Agent, live bool) (agent chat.Agent, faults Faults) {
	if agent = chat.UserProxy(a.Name, chat.Always); !a.isProxy() {
		var model toolgate.Config
		model, faults = s.modelConfig(a, live)
		agent = chat.Assistant(a.Name, model)
	}
	agent.Description, agent.HumanInput = cmp.Or(a.Description, agent.Description), cmp.Or(chat.HumanInput(a.HumanInput), agent.HumanInput)
	agent.Executes, agent.DefaultReply, agent.IsTermination = a.Executes, a.DefaultReply, matching(a.TerminateOn)
	if a.MaxAutoReplies != nil {
		agent.MaxAutoReplies = cmp.Or(*a.MaxAutoReplies, chat.NoAutoReplies)
	}
	for _, nested := range a.Nested {
		agent.Nested = append(agent.Nested, chat.Nested{Trigger: nested.Trigger, Conversations: s.config.conversations(nested.Chat, live)})
	}
	_, unknown := s.named(a.at("executes"), a.Executes...)
	if faults = append(faults, unknown...); a.Code == "" {
		return agent, faults
	}
	isCode := func(t Tool) bool { return t.runsCode() && t.Name == a.Code }
	if tools, _ := s.named(a.at("code"), a.Code); slices.ContainsFunc(s.config.Tools, isCode) && len(tools) == 1 {
		agent.Code = tools[0]
		return agent, faults
	}
	return agent, append(faults, a.at("code").faultf("code must name a tool with builtin: run_code, as in code: run_code"))
}

func (c *Config) conversations(list []Conversation, live bool) (conversations []chat.Conversation) {
	for _, v := range list {
		conversation := chat.Conversation{From: v.From, To: v.To, Message: v.Message, MaxTurns: int(v.MaxTurns),
			Summary: chat.Summary{Method: chat.SummaryMethod(v.Summary), Prompt: v.SummaryPrompt}}
		if g := v.Group; g != nil {
			conversation.Group = &chat.Group{Members: g.Members, Selection: chat.Selection(g.Selection), Transitions: g.Transitions,
				NoRepeat: g.NoRepeat, IsTermination: matching(g.TerminateOn), Manager: toolgate.Config{System: g.System}}
			if manager := &conversation.Group.Manager; g.Model != "" {
				manager.Fields, manager.Secrets = wire.Placement(c.requestConfig().Fields), c.secrets
				makeModels := c.offlineModels
				if live {
					makeModels = c.newModels
				}
				manager.Model, manager.Fallbacks = makeModels(g.Model)
			}
		}
		conversations = append(conversations, conversation)
	}
	return conversations
}
