package config

import (
	"cmp"
	"context"
	"reflect"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
)

// An Agent is one entry of the agents list. It takes part in a chat, or serves as a tool.
type Agent struct {
	source

	Name        string `yaml:"name" secrets:"refuse" doc:"What the others call it."`
	Type        string `yaml:"type" doc:"assistant, the default, has a model; user_proxy has none, and stands for a person."`
	Description string `yaml:"description" secrets:"refuse" doc:"What it is for. Whoever chooses a group's speakers, or calls it as a tool, is told this."`

	System         string   `yaml:"system" secrets:"refuse" doc:"The system prompt. In a chat, the default asks for code in fenced blocks and a closing TERMINATE."`
	Model          string   `yaml:"model" doc:"Its model, in place of the config's."`
	FallbackModels []string `yaml:"fallback_models" doc:"Models to try in order when its own fails."`
	MaxTokens      Positive `yaml:"max_tokens" doc:"The most tokens in one reply, in place of the config's limit."`
	Thinking       Thinking `yaml:"thinking" doc:"How it thinks, in place of the config's setting."`
	Budget         []Budget `yaml:"budget" doc:"Caps on its own share of the spending."`
	Tools          []string `yaml:"tools" doc:"The names of the tools that its model is offered."`

	Executes       []string `yaml:"executes" doc:"The names of other agents' tools that it runs for them."`
	Code           string   `yaml:"code" doc:"The name of the run_code tool with which it runs the fenced blocks that it is sent."`
	HumanInput     string   `yaml:"human_input" doc:"When it asks a person: never, terminate or always. The default is always for a user_proxy, and otherwise never."`
	TerminateOn    string   `yaml:"terminate_on" doc:"A regular expression. A message that it receives and that matches ends the conversation, in place of one that ends in TERMINATE."`
	MaxAutoReplies *int     `yaml:"max_auto_replies" doc:"The most replies in a row that no person gave. The default is 100."`
	DefaultReply   string   `yaml:"default_reply" secrets:"refuse" doc:"What it says when it has nothing else to say."`
	Nested         []Nested `yaml:"nested" doc:"Conversations that it holds aside to find its reply."`
}

func (a *Agent) isProxy() bool { return a.Type == "user_proxy" }

func (a *Agent) validate() (faults Faults) {
	if !a.has("name") {
		faults = append(faults, a.start.faultf("an agent needs a name"))
	}
	for _, key := range []string{"system", "model", "fallback_models", "max_tokens", "thinking", "budget", "tools"} {
		if a.has(key) && a.isProxy() {
			faults = append(faults, a.at(key).faultf("a user_proxy has no model, so it cannot have %s", key))
		}
	}
	return slices.Concat(faults, a.oneOf("type", &a.Type, "assistant", "user_proxy"),
		a.oneOf("human_input", &a.HumanInput, string(chat.Never), string(chat.OnTerminate), string(chat.Always)), a.checkPattern(a.TerminateOn))
}

func (c *Config) agent(name string) *Agent {
	if i := slices.IndexFunc(c.Agents, func(a Agent) bool { return a.Name == name }); i >= 0 {
		return &c.Agents[i]
	}
	return nil
}

// findAgents reports the names that are no agent's.
func (c *Config) findAgents(at Position, names ...string) (faults Faults) {
	var known []string
	for _, a := range c.Agents {
		known = append(known, a.Name)
	}
	for _, name := range names {
		if len(known) == 0 {
			return Faults{at.faultf("there is no agent named %q; define it under agents", name)}
		} else if !slices.Contains(known, name) {
			faults = append(faults, at.faultf("there is no agent named %q; %s", name, choices(name, known)))
		}
	}
	return faults
}

// modelConfig returns an agent's model and tools. What it does not state is the config's. Unless
// live, the model is a stand-in, so that no credentials are read.
func (s *Toolset) modelConfig(a *Agent, live bool) (toolgate.Config, Faults) {
	c := s.config
	shared := &Config{System: a.System, MaxTokens: cmp.Or(a.MaxTokens, c.MaxTokens), MaxTurns: c.MaxTurns, MaxRepeats: c.MaxRepeats,
		Thinking: cmp.Or(a.Thinking, c.Thinking), Compaction: c.Compaction, Cache: c.Cache, Betas: c.Betas, Budget: a.Budget}
	config := shared.requestConfig()
	config.Model, config.Budgets, config.Prices = unasked(), shared.Budgets(), c.PriceTable()
	if live {
		fallbacks := a.FallbackModels
		if a.Model == "" && !a.has("fallback_models") {
			fallbacks = c.FallbackModels
		}
		config.Model, config.Fallbacks = c.newModels(append([]string{cmp.Or(a.Model, c.Model)}, fallbacks...)...)
	}
	var faults Faults
	config.Tools, faults = s.named(a.at("tools"), a.Tools...)
	return config, faults
}

// named returns tools for an agent of the agents list.
func (s *Toolset) named(at Position, names ...string) (tools []toolgate.Tool, faults Faults) {
	all := slices.Concat(s.Tools, s.reserved)
	var known []string
	for _, tool := range all {
		known = append(known, tool.Name)
	}
	for _, name := range names {
		if i := slices.Index(known, name); i >= 0 {
			all[i].Secrets = slices.Concat(all[i].Secrets, s.config.secrets)
			tools = append(tools, all[i])
		} else if len(known) == 0 {
			faults = append(faults, at.faultf("there is no tool named %q; define it under tools", name))
		} else {
			faults = append(faults, at.faultf("there is no tool named %q; %s", name, choices(name, known)))
		}
	}
	return tools, faults
}

// buildAgent returns a stand-in to take the entry's contracts and settings, since the agent cannot
// be made until its own tools have taken theirs.
func buildAgent(_ context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	a := set.config.agent(entry.Agent)
	if a == nil {
		return nil, set.config.findAgents(entry.at("agent"), entry.Agent)
	}
	if a.isProxy() {
		return nil, Faults{entry.at("agent").faultf("a user_proxy has no model, so it cannot be a tool")}
	}
	standIn, err := toolgate.NewAgent(toolgate.Config{Model: unasked()})
	if err != nil {
		return nil, err
	}
	return []toolgate.Tool{standIn.AsTool(entry.Name, a.Description)}, nil
}

// linkAgents puts each agent in the place of its stand-in, and then sets aside the tools that are for agents only.
func (s *Toolset) linkAgents() {
	done := map[int]bool{}
	var link func(i int)
	link = func(i int) {
		entry := s.entries[i]
		if finished, begun := done[i]; begun || entry.Agent == "" {
			if begun && !finished {
				s.faults = append(s.faults, entry.at("agent").faultf("the agent %s would be a tool of itself", entry.Agent))
			}
			return
		}
		done[i] = false
		a := s.config.agent(entry.Agent)
		for _, name := range a.Tools {
			if j := s.index(name); j >= 0 {
				link(j)
			}
		}
		done[i] = true
		config, faults := s.modelConfig(a, true)
		config.Store = toolgate.NewMemoryStore() // stands for its caller's, which is opened later; see AsTool
		agent, err := toolgate.NewAgent(config)
		if s.faults = slices.Concat(s.faults, faults, faultsOf(a.start, err)); err == nil {
			s.Tools[i] = inPlaceOf(agent.AsTool(entry.Name, ""), s.Tools[i])
		}
	}
	for i := range s.entries {
		link(i)
	}
	for i, entry := range slices.Backward(slices.Clone(s.entries)) {
		if entry.AgentsOnly && len(s.faults) == 0 {
			s.reserved = append(s.reserved, s.Tools[i])
			s.Tools, s.entries = slices.Delete(s.Tools, i, i+1), slices.Delete(s.entries, i, i+1)
		}
	}
	if len(s.reserved) > 0 && len(s.Tools) > 0 { // the tool that held them may have gone
		s.Tools[0].Secrets = slices.Concat(s.Tools[0].Secrets, s.config.secrets)
	}
}

// AgentsNeedStore reports whether an agent of the agents list has a day, month or total cap.
func (c *Config) AgentsNeedStore() bool {
	return slices.ContainsFunc(c.Agents, func(a Agent) bool {
		return slices.ContainsFunc(a.Budget, func(b Budget) bool { return b.caps().NeedsStore() })
	})
}

// inPlaceOf gives a tool all that was set on its stand-in.
func inPlaceOf(tool, standIn toolgate.Tool) toolgate.Tool {
	standIn.Handler, standIn.Secrets = tool.Handler, slices.Concat(standIn.Secrets, tool.Secrets)
	for field, value := range reflect.ValueOf(&tool).Elem().Fields() {
		if field.IsExported() {
			value.Set(reflect.ValueOf(standIn).FieldByIndex(field.Index))
		}
	}
	return tool
}

// needed returns the names of tools, with those that the agents among them use.
func (c *Config) needed(names []string) []string {
	names = slices.Clone(names)
	for i := 0; i < len(names); i++ {
		for _, entry := range c.Tools {
			if a := c.agent(entry.Agent); entry.Name == names[i] && a != nil {
				names = append(names, slices.DeleteFunc(slices.Clone(a.Tools), func(name string) bool { return slices.Contains(names, name) })...)
			}
		}
	}
	return names
}
