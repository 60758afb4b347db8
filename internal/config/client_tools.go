package config

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/guard"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/spend"
)

// A client of the gateway runs its own tools. Whatever an entry says to restrict a tool applies to
// the client's tool of that name. An entry with a name and nothing to run exists for that alone.

// clientKeys are the keys of an entry with nothing to run.
var clientKeys = []string{"name", "approve", "input_schema", "effect", "rate", "rate_wait", "verify", "price"}

// runsElsewhere reports whether the entry only states settings for a client's tool.
func (t *Tool) runsElsewhere() bool { return t.kind().key == "" && t.has("name") }

func (t *Tool) validateClientTool() (faults Faults) {
	for _, key := range slices.Sorted(maps.Keys(t.keys)) {
		if !slices.Contains(clientKeys, key) {
			faults = append(faults, t.at(key).faultf("%s is for a tool that toolgate runs, and this one has nothing to run; add one of the keys %s, or remove %[1]s",
				key, strings.Join(kindKeys(), ", ")))
		}
	}
	if v := t.Verify; v != nil && (v.MinLatency != 0 || v.MaxLatency != 0 || v.Outliers) {
		faults = append(faults, t.at("verify").faultf("min_latency, max_latency and outliers are for a tool that toolgate runs"))
	}
	if len(t.keys) == 1 {
		faults = append(faults, t.start.faultf("a tool needs one of these keys, to say what it runs: %s; or settings for a tool that a client runs, such as approve",
			strings.Join(kindKeys(), ", ")))
	}
	return faults
}

// checkClientTools finds the faults of the entries with nothing to run.
func (c *Config) checkClientTools() (faults Faults) {
	var tools []external.Tool
	for i := range c.Tools {
		if entry := &c.Tools[i]; entry.runsElsewhere() && !entry.broken {
			tool, found := c.clientTool(entry.Name, entry, entry.Settings)
			tools, faults = append(tools, tool), append(faults, found...)
			if _, err := external.NewPolicy(external.Settings{Tools: tools}); err != nil {
				tools, faults = tools[:len(tools)-1], append(faults, faultsOf(entry.start, err)...)
			}
		}
	}
	return faults
}

// ClientSettings returns what the config says of tools that a client runs. The error is [Faults].
func (c *Config) ClientSettings() (external.Settings, error) {
	settings := external.Settings{Name: c.policyName, Contracts: c.program, ErrorPattern: c.Gateway.ErrorPattern.compiled}
	var faults Faults
	add := func(name string, entry *Tool, stated Settings) {
		tool, found := c.clientTool(name, entry, stated)
		settings.Tools, faults = append(settings.Tools, tool), append(faults, found...)
	}
	known := c.inspect()
	for i := range c.Tools {
		entry := &c.Tools[i]
		if entry.MCP != nil {
			for name, stated := range entry.clientNames() {
				add(name, entry, stated)
			}
			continue
		}
		if entry.has("openapi") {
			operations, found := known.describeOperations(entry)
			faults = append(faults, found...)
			for _, tool := range operations {
				stated := entry.operationSettings(tool.Name)
				stated.Effect = cmp.Or(stated.Effect, Effect(tool.Effect))
				add(tool.Name, entry, stated)
			}
			continue
		}
		if !slices.Contains(known.entries, entry) && entry.Name != "" {
			add(entry.Name, entry, entry.Settings)
		}
		for j, tool := range known.Tools {
			if known.entries[j] == entry {
				stated := entry.Settings
				stated.Effect = Effect(tool.Effect) // which its kind may know
				add(tool.Name, entry, stated)
			}
		}
	}
	if c.Defaults.restricts() {
		add("*", &Tool{source: c.source}, c.Defaults)
	}
	if len(faults) > 0 {
		return settings, c.report(faults)
	}
	return settings, nil
}

// clientNames returns the settings of an MCP server's tools, by the names that a client may have for
// them. The server is not started, so a tool that the entry does not name is known only by its prefix.
func (t *Tool) clientNames() map[string]Settings {
	names := map[string]Settings{}
	if t.Settings.restricts() {
		names["mcp__"+toolname.Valid(t.MCP.Name)+"__*"] = t.Settings
		for _, name := range t.MCP.Include {
			if !strings.Contains(name, "*") {
				names[name] = t.Settings
			}
		}
	}
	for name, own := range t.MCP.Tools {
		names[name] = own.over(t.Settings)
	}
	return names
}

// restricts reports whether any of the settings applies to a tool that a client runs.
func (s Settings) restricts() bool {
	return s.Approve != nil || s.Effect != "" || len(s.Rate) > 0 || s.Verify != nil || s.Price != 0 || s.Share != ""
}

// clientTool returns what an entry itself states. The policy applies it over the wider entries that
// match a client's tool, of which the defaults are the widest.
func (c *Config) clientTool(name string, entry *Tool, settings Settings) (_ external.Tool, faults Faults) {
	tool := external.Tool{Name: name, Schema: entry.InputSchema}
	if settings.Rate != nil || settings.RateWait != 0 || settings.Share != "" {
		faults = c.setClientRate(&tool, entry, settings.over(c.Defaults))
	}
	tool.Options = append(tool.Options, func(t *toolgate.Tool) {
		t.Effect = cmp.Or(toolgate.Effect(settings.Effect), t.Effect)
		if settings.Price != 0 {
			t.Price = max(spend.USD(settings.Price), 0)
		}
	})
	if rules := settings.rules(); rules != nil {
		check, err := rules.Check()
		faults = append(faults, faultsOf(entry.at("verify"), err)...)
		tool.Options = append(tool.Options, func(t *toolgate.Tool) { t.Checks = append(checksWithout(t, isFromVerify), check) })
	}
	if approve := settings.Approve; approve != nil {
		faults = append(faults, faultsOf(entry.start, approve.applyToClientTool(c, &toolgate.Tool{Name: name, Schema: tool.Schema}))...)
		tool.Options = append(tool.Options, func(t *toolgate.Tool) {
			t.Checks = checksWithout(t, isFromApprove)
			if err := approve.applyToClientTool(c, t); err != nil { // it names an input that this client's tool lacks
				t.Checks = append(t.Checks, external.Refusing(external.RuleUnusable, "this tool cannot be used: "+faultsOf(Position{}, err)[0].Message))
			}
		})
	}
	return tool, faults
}

// A setting replaces the check that a wider entry has made of the same setting. Only these two make checks.
func isFromVerify(check toolgate.Check) bool  { return check.After != nil }
func isFromApprove(check toolgate.Check) bool { return check.Before != nil }

func checksWithout(t *toolgate.Tool, isReplaced func(toolgate.Check) bool) []toolgate.Check {
	return slices.DeleteFunc(slices.Clone(t.Checks), isReplaced)
}

func (c *Config) setClientRate(tool *external.Tool, entry *Tool, settings Settings) Faults {
	tool.Rate = settings.policy().Rate
	if tool.Rate == nil && settings.Rate != nil {
		tool.Rate = &guard.RateLimit{}
	}
	if settings.Share == "" {
		return nil
	}
	shared, faults := c.sharedGuards(entry, settings.Share)
	if shared != nil && shared.policyInCommon().Rate != nil {
		tool.Rate, tool.RateGroup = shared.policyInCommon().Rate, settings.Share
	}
	return faults
}

// applyToClientTool is [Approval.apply] for a tool whose schema the operator may never have seen. If
// that lists no inputs, or its types do not suit the condition, as when a number is optional, the
// condition's names are taken for inputs of any type. A call that it cannot be evaluated for then waits.
func (a *Approval) applyToClientTool(c *Config, tool *toolgate.Tool) error {
	described, set := *tool, &Toolset{config: c}
	listed := gjson.GetBytes(tool.Schema, "properties").Map()
	if len(listed) > 0 {
		if err := a.apply(set, tool); err == nil || a.expression == "" {
			return err
		}
	}
	inputs := map[string]struct{}{}
	for _, name := range ape.NamesIn(a.expression) {
		if len(listed) == 0 || listed[name].Exists() {
			inputs[name] = struct{}{}
		}
	}
	described.Schema, _ = json.Marshal(map[string]any{"properties": inputs}) // names alone cannot fail
	err := a.apply(set, &described)
	tool.Approval, tool.ApprovalCondition = described.Approval, described.ApprovalCondition
	return err
}

// checkNotRunHere refuses an entry with nothing to run that matches one of the set's tools, since its
// settings would not apply to that tool.
func (s *Toolset) checkNotRunHere() {
	for i := range s.config.Tools {
		entry := &s.config.Tools[i]
		if !entry.runsElsewhere() {
			continue
		}
		at := slices.IndexFunc(s.Tools, func(tool toolgate.Tool) bool { return toolname.Matches(entry.Name, tool.Name) })
		if at >= 0 {
			s.faults = append(s.faults, entry.start.faultf("the tool %q is run by the entry at %s; put its settings there", s.Tools[at].Name, s.entries[at].start))
		}
	}
}
