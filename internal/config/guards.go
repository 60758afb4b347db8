package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/invopop/jsonschema"
	"go.yaml.in/yaml/v4"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/guard"
)

// Guards are the settings that become a [guard.Policy].
type Guards struct {
	Retries      *int     `yaml:"retries" doc:"How many more attempts may follow a failed one. The default is 0. A write is retried only when nothing happened."`
	RetryWait    Duration `yaml:"retry_wait" doc:"The first wait between attempts, which then doubles. The default is 1s."`
	RetryMaxWait Duration `yaml:"retry_max_wait" doc:"The longest wait between attempts. If the service asks for longer, there is no retry. The default is 1m."`

	Limits
	Share string `yaml:"share" doc:"The entry of shared_guards whose breaker and limits this tool has in common with others."`

	Verify              *Verify `yaml:"verify" doc:"Rules for the result. One that breaks them is withheld from the model."`
	DetectHallucination *bool   `yaml:"detect_hallucination" doc:"Another name for outliers under verify."`
}

// Limits are the guards that have state, and so can be shared.
type Limits struct {
	Breaker         *Breaker `yaml:"breaker" doc:"Pauses calls after failures in a row: true, false, or its failures and cooldown."`
	Rate            []Window `yaml:"rate" doc:"The most attempts in a length of time, such as 10/s, 3/10m or [100/min, 5000/day]. All of them apply, and [] is none."`
	RateWait        Duration `yaml:"rate_wait" doc:"How long a call may wait for the rate limit. By default it is held back at once."`
	Concurrency     Positive `yaml:"concurrency" doc:"The most calls that run at once. Others wait their turn. The default is no limit."`
	ConcurrencyWait Duration `yaml:"concurrency_wait" doc:"How long a call waits for its turn. The default is 30s."`
}

// policy returns new guards, with no history.
func (l Limits) policy() (p guard.Policy) {
	if l.Breaker != nil && !l.Breaker.off {
		p.Breaker = &guard.Breaker{Failures: int(l.Breaker.Failures), Cooldown: time.Duration(l.Breaker.Cooldown)}
	}
	if len(l.Rate) > 0 {
		p.Rate = &guard.RateLimit{MaxWait: time.Duration(l.RateWait)}
		for _, window := range l.Rate {
			p.Rate.Windows = append(p.Rate.Windows, guard.Window(window))
		}
	}
	if l.Concurrency > 0 {
		p.Concurrency = &guard.Concurrency{Max: int(l.Concurrency), MaxWait: time.Duration(l.ConcurrencyWait)}
	}
	return p
}

// SharedGuards are limits that several tools count towards together.
type SharedGuards struct {
	Limits

	once   sync.Once
	guards guard.Policy
}

// policyInCommon returns the same guards each time.
func (s *SharedGuards) policyInCommon() guard.Policy {
	s.once.Do(func() { s.guards = s.policy() })
	return s.guards
}

// Breaker is a circuit breaker's settings.
type Breaker struct {
	Failures Positive `yaml:"failures" doc:"How many failed attempts in a row open it. The default is 5."`
	Cooldown Duration `yaml:"cooldown" doc:"How long it stays open before one call may test the service. The default is 1m."`

	off bool
}

func (b *Breaker) decode(d *decoder, n *yaml.Node, key string) {
	if n.Kind != yaml.ScalarNode {
		d.section(n, reflect.ValueOf(b).Elem(), key)
		return
	}
	on := false
	d.decode(n, reflect.ValueOf(&on).Elem(), key)
	b.off = !on
}

// JSONSchemaExtend admits the short form.
func (Breaker) JSONSchemaExtend(s *jsonschema.Schema) {
	s.Type, s.AnyOf = "", anyType("object", "boolean").AnyOf
}

// A Window is a number of calls in a length of time.
type Window guard.Window

// UnmarshalText reads a rate such as 10/s, 500/hour or 3/10m.
func (w *Window) UnmarshalText(text []byte) error {
	units := map[string]string{"s": "1s", "sec": "1s", "second": "1s", "m": "1m", "min": "1m", "minute": "1m", "h": "1h", "hour": "1h", "d": "24h", "day": "24h"}
	calls, per, _ := strings.Cut(strings.ReplaceAll(string(text), " ", ""), "/")
	var length Duration
	n, err := parseCount(calls, 1)
	if err != nil || length.UnmarshalText([]byte(cmp.Or(units[per], per))) != nil {
		return fmt.Errorf("%q is not a rate: write it like 10/s, 100/min, 5000/day or 3/10m", text)
	}
	*w = Window{Calls: n, Per: time.Duration(length)}
	return nil
}

// JSONSchema describes the value for editors.
func (Window) JSONSchema() *jsonschema.Schema {
	return &jsonschema.Schema{Type: "string", Examples: []any{"10/s", "100/min"}}
}

// Verify is [guard.Rules] in a file.
type Verify struct {
	Schema     Object   `yaml:"schema" doc:"A JSON Schema for the result."`
	Required   []string `yaml:"required" doc:"Fields that the result must have, such as order.id."`
	Forbidden  []string `yaml:"forbidden" doc:"Fields that the result must not have."`
	Patterns   []string `yaml:"patterns" doc:"Regular expressions, of which the text must match at least one."`
	MinLength  Positive `yaml:"min_length" doc:"The fewest characters."`
	MaxLength  Positive `yaml:"max_length" doc:"The most characters."`
	MinLatency Duration `yaml:"min_latency" doc:"The least time that a real answer takes."`
	MaxLatency Duration `yaml:"max_latency" doc:"The most time that an attempt may have taken."`
	Outliers   bool     `yaml:"outliers" doc:"Notes in the journal a result unlike the tool's earlier ones. It is not withheld."`
}

func (g Guards) rules() *guard.Rules {
	detect := g.DetectHallucination != nil && *g.DetectHallucination
	if g.Verify == nil && !detect {
		return nil
	}
	v := cmp.Or(g.Verify, &Verify{})
	return &guard.Rules{Schema: json.RawMessage(v.Schema), Required: v.Required, Forbidden: v.Forbidden, Patterns: v.Patterns,
		MinLength: int(v.MinLength), MaxLength: int(v.MaxLength), MinLatency: time.Duration(v.MinLatency), MaxLatency: time.Duration(v.MaxLatency),
		Outliers: v.Outliers || detect}
}

// guard puts a tool inside its guards: those of its entry, then the shared ones, then the defaults.
func (s *Toolset) guard(entry *Tool, g Guards, tool *toolgate.Tool) error {
	if entry.has("agent") { // it may rest for approval and take many turns, which no guard allows for
		if !reflect.ValueOf(entry.Guards).IsZero() {
			return Faults{entry.at("agent").faultf("an agent takes no guards; put them on the tools that it uses")}
		}
		return nil
	}
	policy := g.policy()
	if err := s.share(entry, g.Share, &policy); err != nil {
		return err
	}
	setIfStated(&policy.Retries, g.Retries)
	if policy.Verify = g.rules(); policy == (guard.Policy{}) {
		return nil
	}
	policy.RetryWait, policy.RetryMaxWait = time.Duration(g.RetryWait), time.Duration(g.RetryMaxWait)
	policy.Timeout = cmp.Or(tool.Timeout, toolgate.DefaultTimeout)
	if policy.Retries > 0 && cmp.Or(tool.Effect, toolgate.Write) == toolgate.Write {
		s.warnOfRetries(entry, tool.Name)
	}
	guarded, err := policy.Apply(*tool)
	if err == nil {
		*tool = guarded
	}
	return err
}

func (s *Toolset) share(entry *Tool, name string, policy *guard.Policy) error {
	if name == "" {
		return nil
	}
	shared, faults := s.config.sharedGuards(entry, name)
	if shared == nil {
		return faults
	}
	common := shared.policyInCommon()
	if common.Breaker != nil && entry.Breaker != nil || common.Rate != nil && entry.Rate != nil || common.Concurrency != nil && entry.Concurrency > 0 {
		return Faults{entry.at("share").faultf("the tool states a guard that it also shares through %q; keep one of the two", name)}
	}
	policy.Breaker, policy.Rate, policy.Concurrency = cmp.Or(common.Breaker, policy.Breaker), cmp.Or(common.Rate, policy.Rate), cmp.Or(common.Concurrency, policy.Concurrency)
	return nil
}

func (c *Config) sharedGuards(entry *Tool, name string) (*SharedGuards, Faults) {
	if shared := c.SharedGuards[name]; shared != nil {
		return shared, nil
	}
	hint := "add it under shared_guards"
	if len(c.SharedGuards) > 0 {
		hint = choices(name, slices.Sorted(maps.Keys(c.SharedGuards)))
	}
	return nil, Faults{entry.at("share").faultf("there are no shared guards named %q; %s", name, hint)}
}

// warnOfRetries says it once for all the tools of a server.
func (s *Toolset) warnOfRetries(entry *Tool, name string) {
	subject := fmt.Sprintf("the tool %q is a write", name)
	if entry.MCP != nil {
		subject = fmt.Sprintf("the server %q has tools that are writes", entry.MCP.Name)
	}
	warning := entry.at("retries").faultf("%s, so retries apply only when nothing happened, as when the service cannot be reached; if a repeat is harmless, set effect: read or idempotent", subject)
	if !slices.Contains(s.warnings, warning) {
		s.warn(warning)
	}
}
