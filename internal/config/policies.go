package config

import (
	"maps"
	"slices"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/journal"
)

// A NamedPolicy is a set of rules that keys can be put under, in place of the config's own.
type NamedPolicy struct {
	source

	Contracts []Path          `yaml:"contracts" doc:"APE files, in place of the config's. Without this key, the config's apply."`
	Tools     []Tool          `yaml:"tools" doc:"Settings for the tools that clients run, in place of the config's. Without this key, the config's apply."`
	Context   map[string]JSON `yaml:"context" secrets:"refuse" doc:"What contracts know, over the config's context."`
	Mode      Mode            `yaml:"mode" doc:"enforce, the default whatever gateway.mode says, or observe."`
}

func (p *NamedPolicy) validate() (faults Faults) {
	for i := range p.Tools {
		if entry := &p.Tools[i]; !entry.runsElsewhere() && !entry.broken {
			faults = append(faults, entry.start.faultf("a policy is for tools that clients run, so this entry may have only a name and settings such as approve"))
		}
	}
	return faults
}

func (c *Config) policyNames() []string { return slices.Sorted(maps.Keys(c.Policies)) }

// checkPolicies needs the config's own rules to be sound, or it would report their faults again.
func (c *Config) checkPolicies() (faults Faults) {
	const longestName = 100
	for _, name := range c.policyNames() {
		if err := journal.CheckName(name, longestName); err != nil {
			faults = append(faults, c.at("policies").faultf("a policy's name: %v", err))
			continue
		}
		_, found := c.under(name)
		faults = append(faults, found...)
	}
	return faults
}

// UnderPolicy returns the config with the rules of one of its policies in place of its own. For ""
// it returns c. The error is [Faults].
func (c *Config) UnderPolicy(name string) (*Config, error) {
	if name == "" {
		return c, nil
	}
	if _, known := c.Policies[name]; !known {
		hint := "add it under policies"
		if len(c.Policies) > 0 {
			hint = choices(name, c.policyNames())
		}
		return nil, Faults{Position{}.faultf("%s has no policy %q; %s", c.path, name, hint)}
	}
	under, faults := c.under(name)
	if len(faults) > 0 {
		return nil, c.report(faults)
	}
	return under, nil
}

func (c *Config) under(name string) (*Config, Faults) {
	policy, under := c.Policies[name], *c
	under.policyName, under.Policies, under.Gateway.Mode = name, nil, policy.Mode
	under.Contracts = slices.Clip(c.Contracts)
	if policy.has("contracts") {
		under.Contracts = slices.Clip(policy.Contracts)
	}
	if policy.has("tools") {
		under.Tools = policy.Tools
	}
	under.Context = map[string]JSON{}
	maps.Copy(under.Context, c.Context)
	maps.Copy(under.Context, policy.Context)
	if faults := under.compile(); len(faults) > 0 {
		return nil, faults
	}
	return &under, slices.Concat(under.convertContext(), under.checkClientTools(), under.checkNotEmptied())
}

// gatewayPolicy returns the rules that the config has for clients, with KEY=VALUE pairs in their context.
func (c *Config) gatewayPolicy(pairs []string) (gateway.Policy, error) {
	clients, err := c.ClientSettings()
	if err != nil {
		return gateway.Policy{}, err
	}
	values, err := c.RunContext(nil, pairs)
	return gateway.Policy{Name: c.policyName, Contracts: clients.Contracts, Tools: clients.Tools, ErrorPattern: clients.ErrorPattern,
		Context: values, Observe: c.Gateway.Mode == "observe"}, err
}

func (c *Config) gatewayPolicies(pairs []string) (map[string]gateway.Policy, error) {
	policies := map[string]gateway.Policy{}
	for _, name := range c.policyNames() {
		under, err := c.UnderPolicy(name)
		if err == nil {
			policies[name], err = under.gatewayPolicy(pairs)
		}
		if err != nil {
			return nil, err
		}
	}
	return policies, nil
}
