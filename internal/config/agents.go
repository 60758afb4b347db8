package config

import (
	"cmp"
	"maps"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
)

// An Agent is one entry of the agents list. It takes part in a chat, or serves as a tool.
type Agent struct {
	source

	Name        string `yaml:"name" secrets:"refuse" doc:"What the others call it. It has letters, digits, _ and -, and is not manager."`
	Type        string `yaml:"type" jsonschema:"example=assistant,example=user_proxy" doc:"assistant, the default, has a model; user_proxy has none, and stands for a person."`
	Description string `yaml:"description" secrets:"refuse" doc:"What it is for. Whoever chooses a group's speakers, or calls it as a tool, is told this."`

	System         string   `yaml:"system" secrets:"refuse" doc:"The system prompt. In a chat, the default asks for code in fenced blocks and a closing TERMINATE."`
	Model          string   `yaml:"model" doc:"Its model, in place of the config's."`
	FallbackModels []string `yaml:"fallback_models" doc:"Models to try in order when its own fails."`
	MaxTokens      Positive `yaml:"max_tokens" doc:"The most tokens in one reply, in place of the config's limit."`
	Thinking       Thinking `yaml:"thinking" doc:"How it thinks, in place of the config's setting."`
	Budget         []Budget `yaml:"budget" doc:"Caps on its own share of the spending."`
	Tools          []string `yaml:"tools" doc:"The names of the tools that its model is offered. The default is none."`

	Request     map[string]JSON `yaml:"request" doc:"Further members of its requests. It takes the config's too, apart from tool_choice, mcp_servers, container and output_config."`
	ServerTools []Object        `yaml:"server_tools" doc:"Definitions of tools that the API runs for it. It gets none of the config's."`

	Executes       []string `yaml:"executes" doc:"The names of other agents' tools that it runs for them. It can stop or ask its person first."`
	Code           string   `yaml:"code" doc:"The name of the run_code tool with which it runs the fenced blocks that it is sent."`
	HumanInput     string   `yaml:"human_input" jsonschema:"example=never,example=terminate,example=always" doc:"When it asks a person: never, terminate or always. The default is always for a user_proxy, and otherwise never."`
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
	for _, key := range []string{"system", "model", "fallback_models", "max_tokens", "thinking", "budget", "tools", "request", "server_tools"} {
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
		if !slices.Contains(known, name) {
			faults = append(faults, at.noSuch("agent", name, "agents", known))
		}
	}
	return faults
}

// seenBy returns the config with an agent's settings in place of its own. The prompt, the tools
// and the budgets are never inherited.
func (c *Config) seenBy(a *Agent) *Config {
	own := *c
	own.System, own.ServerTools, own.Budget = a.System, a.ServerTools, a.Budget
	own.MaxTokens, own.Request = cmp.Or(a.MaxTokens, c.MaxTokens), SharedFields(c.Request)
	if a.has("thinking") || a.Request["thinking"] != nil { // either way of stating it replaces both
		own.Thinking = a.Thinking
		delete(own.Request, "thinking")
	}
	maps.Copy(own.Request, a.Request)
	return &own
}

// modelConfig returns an agent's model and tools. Unless live, the model is a stand-in, so that no
// credentials are read.
func (s *Toolset) modelConfig(a *Agent, live bool) (toolgate.Config, Faults) {
	c := s.config
	own := c.seenBy(a)
	config := own.requestConfig()
	config.Budgets = own.Budgets()
	fallbacks := a.FallbackModels
	if a.Model == "" && !a.has("fallback_models") {
		fallbacks = c.FallbackModels
	}
	makeModels := c.offlineModels
	if live {
		makeModels = c.newModels
	}
	config.Model, config.Fallbacks = makeModels(append([]string{cmp.Or(a.Model, c.Model)}, fallbacks...)...)
	tools, faults := s.named(a.at("tools"), a.Tools...)
	offer(&config, tools)
	return config, faults
}

// named returns tools for an agent of the agents list.
func (s *Toolset) named(at Position, names ...string) (tools []toolgate.Tool, faults Faults) {
	all := slices.Concat(s.Tools, s.reserved)
	known := namesOf(all)
	for _, name := range names {
		if i := slices.Index(known, name); i >= 0 {
			all[i].Secrets = slices.Concat(all[i].Secrets, s.config.secrets)
			tools = append(tools, all[i])
		} else {
			faults = append(faults, at.noSuch("tool", name, "tools", known))
		}
	}
	return tools, faults
}

// AgentsNeedStore reports whether an agent of the agents list has a day, month or total cap.
func (c *Config) AgentsNeedStore() bool {
	return slices.ContainsFunc(c.Agents, func(a Agent) bool {
		return slices.ContainsFunc(a.Budget, func(b Budget) bool { return b.caps().NeedsStore() })
	})
}
