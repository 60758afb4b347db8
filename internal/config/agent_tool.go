package config

import (
	"context"
	"reflect"
	"slices"

	"github.com/toolgate/toolgate"
)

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
