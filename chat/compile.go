package chat

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/suggest"
	"github.com/toolgate/toolgate/internal/wire"
)

// managerName is whom the cost of choosing speakers is put down to.
const managerName = "manager"

// An agent is an [Agent] that has been checked.
type agent struct {
	Agent
	model  *toolgate.Agent // nil if it has none
	code   *toolgate.Gate  // nil if it runs none
	nested []nesting
}

type nesting struct {
	trigger []string
	plans   []*plan
}

// A plan is a [Conversation] that has been checked.
type plan struct {
	Conversation
	from    *agent
	members []*agent // of two, the recipient and then the opener

	manager    *toolgate.Agent
	summariser *agent
	reflector  *toolgate.Agent // the summariser's model, without its tools
}

// A compiler gathers all that is wrong with a configuration.
type compiler struct {
	agents map[string]*agent
	models []*toolgate.Agent
	errs   []error
}

// New checks the configuration, and reports everything that is wrong with it.
func New(config Config) (*Chat, error) {
	c := &compiler{agents: map[string]*agent{}}
	shared := toolgate.Config{Store: config.Store, Prices: config.Prices, Budgets: config.Budgets, OnAlert: config.OnAlert,
		Observer: config.Observer, Approver: config.Approver, Project: config.Project}
	agents := make([]*agent, len(config.Agents))
	for i, a := range config.Agents {
		if a.LLM.Store == nil {
			a.LLM.Store = config.Store
		}
		agents[i] = c.agent(a)
		shared.Tools = append(shared.Tools, a.Code)
	}
	for _, a := range agents {
		c.link(a)
	}
	plans := c.plans("the chat", config.Conversations)
	host, err := toolgate.NewHost(shared, c.models...)
	if err := errors.Join(append(c.errs, err)...); err != nil {
		return nil, err
	}
	return &Chat{host: host, plans: plans, human: config.Human}, nil
}

func (c *compiler) demand(ok bool, where, format string, args ...any) {
	if !ok {
		c.errs = append(c.errs, fmt.Errorf("%s: %w", where, fmt.Errorf(format, args...)))
	}
}

func (c *compiler) model(where string, config toolgate.Config) *toolgate.Agent {
	model, err := toolgate.NewAgent(config)
	c.demand(err == nil, where, "%w", err)
	if err == nil {
		c.models = append(c.models, model)
	}
	return model
}

func (c *compiler) agent(config Agent) *agent {
	a, where := &agent{Agent: config}, fmt.Sprintf("agent %q", config.Name)
	c.demand(a.Name != "" && len(a.Name) <= 64 && !strings.ContainsFunc(a.Name, isNotInName), where, "a name must be 1 to 64 letters, digits, _ and -")
	c.demand(c.agents[a.Name] == nil, where, "another agent has the same name")
	c.demand(a.Name != managerName, where, "that name is kept for whoever chooses a group's speakers")
	c.agents[a.Name] = a

	a.HumanInput, a.MaxAutoReplies = cmp.Or(a.HumanInput, Never), cmp.Or(a.MaxAutoReplies, 100)
	c.demand(slices.Contains([]HumanInput{Never, OnTerminate, Always}, a.HumanInput), where, "human input is %q; it must be never, terminate or always", a.HumanInput)
	c.demand(a.MaxAutoReplies >= NoAutoReplies, where, "the limit of auto replies cannot be negative")
	if a.IsTermination == nil {
		a.IsTermination = EndsInTerminate
	}
	if a.LLM.Model != nil {
		a.model = c.model(where, a.LLM)
	}
	c.demand(a.LLM.Model != nil || len(a.LLM.Tools) == 0, where, "it is offered tools but has no model; to run another agent's tools, name them as those it executes")
	if a.Code.Name != "" {
		var err error
		a.code, err = toolgate.NewGate(a.Code)
		c.demand(err == nil, where, "%w", err)
	}
	return a
}

func isNotInName(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
}

// link checks what an agent says about the others.
func (c *compiler) link(a *agent) {
	where := fmt.Sprintf("agent %q", a.Name)
	var offered []string
	for _, other := range c.agents {
		for _, tool := range other.LLM.Tools {
			offered = append(offered, tool.Name)
		}
	}
	slices.Sort(offered) // so that the hint is the same each time
	for _, name := range a.Executes {
		c.demand(slices.Contains(offered, name), where, "it executes %q, which no agent is offered%s", name, suggest.Hint(name, offered))
	}
	for _, nested := range a.Nested {
		c.find(where+", trigger", nested.Trigger...)
		a.nested = append(a.nested, nesting{nested.Trigger, c.plans(where+", nested chat", nested.Conversations)})
	}
}

func (c *compiler) find(where string, names ...string) []*agent {
	var found []*agent
	for _, name := range names {
		a := c.agents[name]
		if a == nil {
			c.demand(false, where, "there is no agent named %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(c.agents))))
			a = &agent{Agent: Agent{Name: name}}
		}
		c.demand(!slices.Contains(found, a), where, "%q is named twice", name)
		found = append(found, a)
	}
	return found
}

func (c *compiler) plans(where string, conversations []Conversation) []*plan {
	c.demand(len(conversations) > 0, where, "it has no conversation")
	plans := make([]*plan, len(conversations))
	for i, conversation := range conversations {
		p, where := &plan{Conversation: conversation}, fmt.Sprintf("%s, conversation %d", where, i+1)
		c.demand(p.MaxTurns >= 0, where, "the limit of turns cannot be negative")
		if p.Group == nil {
			p.members = c.find(where, p.To, p.From)
			p.from = p.members[1]
		} else {
			c.group(where, p)
		}
		c.summary(where, p)
		plans[i] = p
	}
	return plans
}

func (c *compiler) group(where string, p *plan) {
	g := new(*p.Group)
	p.Group, p.MaxTurns = g, cmp.Or(p.MaxTurns, 10)
	p.from, p.members = c.find(where, p.From)[0], c.find(where, g.Members...)
	c.demand(p.To == "", where, "it has both a recipient and a group")
	c.demand(len(g.Members) > 0, where, "the group has no members")
	c.demand(g.Select == nil || g.Selection == "", where, "the group has both a selection and a function for it")
	for _, from := range slices.Sorted(maps.Keys(g.Transitions)) {
		c.demand(from == p.From || slices.Contains(g.Members, from), where, "the transitions name %q, who is not a member", from)
		for _, to := range g.Transitions[from] {
			c.demand(slices.Contains(g.Members, to), where, "the transitions name %q, who is not a member", to)
		}
	}
	if g.IsTermination == nil {
		g.IsTermination = EndsInTerminate
	}
	g.Selection = cmp.Or(g.Selection, Auto)
	c.demand(slices.Contains([]Selection{Auto, RoundRobin, Random, Manual}, g.Selection), where,
		"the selection is %q; it must be auto, round_robin, random or manual", g.Selection)
	if g.Selection == Auto && g.Select == nil {
		p.manager = c.manager(where, g.Manager, p.members)
	}
}

// manager returns the model that chooses among a group's members.
func (c *compiler) manager(where string, stated toolgate.Config, members []*agent) *toolgate.Agent {
	config := stated
	if first := firstWithModel(members); config.Model == nil && first != nil {
		config = modelOnly(first.LLM)
		config.System, config.Budgets = stated.System, stated.Budgets
	}
	c.demand(config.Model != nil, where, "choosing speakers needs a model, and no member has one")
	if config.Model == nil {
		return nil
	}
	c.demand(len(config.Tools) == 0, where, "the manager cannot have tools")
	config.System = managerPrompt(config.System, members)
	return c.model(where+", manager", config)
}

func (c *compiler) summary(where string, p *plan) {
	s := &p.Summary
	c.demand(s.Func == nil || s.Method == "", where, "the summary has both a method and a function")
	s.Method = cmp.Or(s.Method, LastMessage)
	c.demand(slices.Contains([]SummaryMethod{LastMessage, Reflection, NoSummary}, s.Method), where,
		"the summary is %q; it must be last_message, reflection or none", s.Method)
	if s.Method != Reflection {
		return
	}
	s.Prompt = cmp.Or(s.Prompt, "State the outcome of that conversation, with no introduction.")
	p.summariser = firstWithModel(p.members)
	c.demand(p.summariser != nil, where, "a reflection needs a model, and no participant has one")
	if p.summariser != nil {
		config := modelOnly(p.summariser.LLM)
		config.Budgets = p.summariser.LLM.Budgets
		p.reflector = c.model(where+", summary", config)
	}
}

func firstWithModel(agents []*agent) *agent {
	if i := slices.IndexFunc(agents, func(a *agent) bool { return a.model != nil }); i >= 0 {
		return agents[i]
	}
	return nil
}

// modelOnly keeps how to reach an agent's model, and where and for whom it runs. It drops its role and tools.
func modelOnly(c toolgate.Config) toolgate.Config {
	return toolgate.Config{Model: c.Model, Fallbacks: c.Fallbacks, MaxTokens: c.MaxTokens, Retry: c.Retry, Store: c.Store, Fields: wire.Placement(c.Fields)}
}
