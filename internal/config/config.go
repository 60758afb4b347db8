// Package config turns toolgate.yaml into tools, an agent and the location of a store.
//
// The file's shape is that of [Config]: a field's yaml tag is its key, and its doc tag is its
// description in the schema for editors, which complete its examples. A field tagged secrets:"refuse"
// reaches the model or the journal, so a secret in it is a fault. To add a key, add a field; a
// section that has rules of its own implements [validator]. To add a kind of tool, add a field to
// [Tool] and a line to [kinds].
package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/textfile"
)

// Defaults for what is not stated.
const (
	DefaultPath  = "toolgate.yaml"
	DefaultModel = "claude-sonnet-5-6"
)

const maxFileBytes = 4 << 20

// Config is the content of toolgate.yaml.
type Config struct {
	source

	Project ProjectID `yaml:"project" doc:"The project's id, which keeps its runs, batches and workers apart from those of other projects. The default is in the .id file beside this one."`

	Model          string   `yaml:"model" doc:"The model to use. The default is claude-sonnet-5-6."`
	FallbackModels []string `yaml:"fallback_models" doc:"Models to try in order when the first fails, retries and all."`
	System         string   `yaml:"system" secrets:"refuse" doc:"The system prompt."`
	MaxTokens      Positive `yaml:"max_tokens" doc:"The most tokens in one reply. The default is 8192."`
	MaxTurns       Positive `yaml:"max_turns" doc:"The most replies for each user message. The default is 50."`
	MaxRepeats     Positive `yaml:"max_repeats" doc:"How many turns in a row may repeat the same calls and results. The default is 5."`
	Thinking       Thinking `yaml:"thinking" doc:"true lets the model decide how much to think; a number is a fixed budget of tokens; false turns thinking off. The default is the model's own."`
	Compaction     Positive `yaml:"compaction" doc:"Has the API summarise the conversation when it passes this many tokens, at least 50000. By default a full context stops the run."`
	Cache          *bool    `yaml:"cache" doc:"false turns off prompt caching, which is on when there are tools."`

	ModelList

	Request     map[string]JSON `yaml:"request" doc:"Further members of each request, such as tool_choice or output_config."`
	Betas       []string        `yaml:"betas" doc:"Betas of the API to turn on."`
	ServerTools []Object        `yaml:"server_tools" doc:"Definitions of tools that the API runs itself. They do not pass the gate, and under a cap they need an allowance."`

	Budget []Budget         `yaml:"budget" doc:"Caps on spending, in US dollars: one budget, or a list of them."`
	Prices map[string]Price `yaml:"prices" doc:"Prices to add or replace, by model, in US dollars per million tokens."`

	Contracts []Path          `yaml:"contracts" doc:"APE files whose contracts are bound to the tools of the same name."`
	Context   map[string]JSON `yaml:"context" secrets:"refuse" doc:"What contracts know about a run. The model can neither see nor set it."`
	Timezone  Timezone        `yaml:"timezone" doc:"The zone of dates, and of times with no offset, in contracts, such as Europe/Paris. The default is UTC."`

	Defaults Settings `yaml:"defaults" doc:"Settings for every tool that does not state its own."`
	Tools    []Tool   `yaml:"tools" doc:"What the model may call."`

	Gateway Gateway `yaml:"gateway" doc:"Settings for toolgate serve."`

	Policies map[string]NamedPolicy `yaml:"policies" doc:"Other sets of rules, by name. A key is put under one with toolgate keys create NAME --policy POLICY."`
	UI       UI                     `yaml:"ui" doc:"Settings for toolgate ui: its public address, and how people sign in."`

	Agents []Agent        `yaml:"agents" doc:"Further agents, which take part in the chat or serve as tools."`
	Chat   []Conversation `yaml:"chat" doc:"What toolgate chat holds: one conversation between agents, or a list of them in order."`

	SharedGuards map[string]*SharedGuards `yaml:"shared_guards" doc:"Breakers and limits that tools have in common, by name. A tool joins one with share."`

	Redact []string `yaml:"redact" doc:"Fields whose values are masked wherever a recorded run is shown or exported, such as card_number."`

	Webhooks []Webhook `yaml:"webhooks" doc:"Addresses that are told of approvals, refusals and budgets, by any running serve, ui or worker."`

	Temporal *Temporal `yaml:"temporal" doc:"Sends the runs of toolgate submit to Temporal's workers."`

	path    string // DefaultPath if there is no file
	text    []byte
	dir     string
	program *ape.Program // nil if it does not compile
	context toolgate.Context
	secrets redact.Secrets

	secretVariables []string
	policyName      string   // see [Config.UnderPolicy]
	hostFiles       []string // those that mcp_servers names, and their env files
}

// Load reads a config file. An empty path stands for a config with nothing in it. The APE files
// are added as tools. The error is [Faults], and lists all that can be found without starting
// anything. Faults of a tool alone, such as its schema's, may wait for [Config.OpenTools].
func Load(path string, apeFiles ...string) (*Config, error) {
	c := &Config{path: cmp.Or(path, DefaultPath), dir: filepath.Dir(path)}
	d := &decoder{file: path}
	if path != "" {
		text, err := textfile.Read(path, maxFileBytes)
		if err != nil {
			return nil, Faults{unreadable(path, err)}
		}
		c.text = text
		d.document(text, c)
	}
	c.expandHostFiles(d)
	c.secrets = redact.Secrets(nil).With(d.secrets...)
	c.secretVariables = d.secretVariables
	for _, file := range apeFiles {
		c.Tools = append(c.Tools, Tool{source: source{start: Position{File: file}, keys: map[string]Position{"ape": {}}}, APE: Path{Name: file}})
	}
	if faults := slices.Concat(d.faults, c.loadModels(), c.checkChat(), c.check(), c.compile(), c.convertContext(), c.checkClientTools(), c.checkWebhooks(), c.checkPerNotMasked(), c.checkNotEmptied()); len(faults) > 0 {
		return nil, c.report(append(faults, c.inspect().faults...))
	}
	if faults := c.checkPolicies(); len(faults) > 0 {
		return nil, c.report(faults)
	}
	return c, nil
}

// Policy returns what displays and exports must not show.
func (c *Config) Policy() redact.Policy {
	secrets := slices.Clone(c.secrets)
	if key := os.Getenv("ANTHROPIC_API_KEY"); len(key) >= 16 { // a short stand-in would mask ordinary words
		secrets = append(secrets, key)
	}
	return redact.NewPolicy(secrets, c.Redact)
}

// location returns the time zone of contracts.
func (c *Config) location() *time.Location { return cmp.Or(c.Timezone.location, time.UTC) }

// StoreLocation returns where the runs of a config file are kept: TOOLGATE_STORE, or else
// [DefaultStore]. The file is not read, and need not exist.
func StoreLocation(path string) string {
	return cmp.Or(os.Getenv("TOOLGATE_STORE"), DefaultStore(path))
}

// DefaultStore returns the path of the store beside a config file.
func DefaultStore(path string) string {
	return filepath.Join(filepath.Dir(path), ".toolgate", "store.db")
}
