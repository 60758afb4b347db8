package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/toolgate/toolgate/cache"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/modellist"
	"github.com/toolgate/toolgate/spend"
)

// ModelList is the keys that say how models are reached. A model that they do not list is Claude.
type ModelList struct {
	Models     []Object    `yaml:"models" doc:"Models and how to reach them, each written like an entry of AutoGen's OAI_CONFIG_LIST. An entry's request holds members of the requests to that model alone. Without a model key, they are tried in order."`
	ConfigList *ConfigList `yaml:"config_list" doc:"An existing OAI_CONFIG_LIST, whose entries follow those of models."`
	Upstreams  []Upstream  `yaml:"upstreams" doc:"Where Claude is reached, in order of preference. The default is the Claude API, with ANTHROPIC_API_KEY."`
	CacheSeed  *int        `yaml:"cache_seed" doc:"A number that turns on the response cache, in .toolgate/cache. Each seed has replies of its own."`

	listed       modellist.List
	listedPrices spend.Prices
	clients      map[string]modellist.Client
	pool         func() (*upstream.Pool, error) // one for all agents; nil if there are no upstreams
}

// A ConfigList says where to find an OAI_CONFIG_LIST.
type ConfigList struct {
	From   string              `yaml:"from" doc:"A variable that holds the list or its path, or else a file. The default is OAI_CONFIG_LIST."`
	Filter map[string][]string `yaml:"filter" doc:"Keeps the entries that have one of these values for each key, such as model or tags."`
}

// loadModels reads the lists, and makes them the agent's models if it names none.
func (c *Config) loadModels() (faults Faults) {
	add := func(key string, list modellist.List, err error) {
		faults = append(faults, faultsOf(c.at(key), err)...)
		for _, entry := range list {
			c.listed, c.secrets = append(c.listed, entry), c.secrets.With(secretsIn("API_KEY", entry.APIKey)...)
			if entry.Client == "" && entry.APIType != "anthropic" { // making those would read credentials
				_, err := modellist.List{entry}.Models(nil)
				faults = append(faults, faultsOf(c.at(key), err)...)
			}
		}
	}
	if entries := slices.DeleteFunc(c.Models, func(o Object) bool { return o == nil }); len(entries) > 0 {
		list, err := modellist.Parse(llm.AppendArray(nil, entries))
		add("models", list, err)
	}
	if c.ConfigList != nil {
		list, err := c.ConfigList.load(c.dir)
		add("config_list", list, err)
	}
	faults = append(faults, c.loadUpstreams()...)
	var err error
	c.listedPrices, err = c.listed.Prices()

	if c.Model == "" && len(c.listed) > 0 {
		names := c.listedNames()
		c.Model = names[0]
		if !c.has("fallback_models") {
			c.FallbackModels = names[1:]
		}
	}
	c.Model = cmp.Or(c.Model, DefaultModel)
	return append(faults, faultsOf(c.at("models"), err)...)
}

// listedNames returns the models of the lists in order, each once.
func (c *Config) listedNames() (names []string) {
	for _, entry := range c.listed {
		if !slices.Contains(names, entry.Model) {
			names = append(names, entry.Model)
		}
	}
	return names
}

// ModelNames returns the models that the config names, lists or prices.
func (c *Config) ModelNames() []string {
	names := slices.Concat([]string{c.Model}, c.FallbackModels, c.listedNames(), slices.Collect(maps.Keys(c.Prices)))
	slices.Sort(names)
	return slices.Compact(names)
}

func (l *ConfigList) load(dir string) (modellist.List, error) {
	name := cmp.Or(l.From, modellist.DefaultName)
	if os.Getenv(name) == "" && !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	list, err := modellist.Load(name)
	list = list.Filter(l.Filter)
	if err == nil && len(list) == 0 {
		err = errors.New("the list has no entry that matches its filter")
	}
	return list, err
}

// Register supplies the models that entries name in model_client_cls, and reports any that are still lacking.
func (c *Config) Register(clients map[string]modellist.Client) error {
	c.clients = clients
	if lacking := c.unregistered(); len(lacking) > 0 {
		return c.report(lacking)
	}
	return nil
}

func (c *Config) unregistered() (faults Faults) {
	for _, entry := range c.listed {
		if entry.Client != "" && entry.Client != "AnthropicClient" && c.clients[entry.Client] == nil {
			faults = append(faults, c.at("models").faultf("the model %s names the model_client_cls %q, which only a Go program can register", entry.Model, entry.Client))
		}
	}
	return faults
}

// newModels returns the models that the names stand for, in order: for each, its entries or else Claude.
func (c *Config) newModels(names ...string) (first llm.Model, fallbacks []llm.Model) {
	var models []llm.Model
	for _, entry := range c.entriesFor(names) {
		model := c.liveModel(entry)
		if c.CacheSeed != nil {
			model = cache.New(model, filepath.Join(c.dir, ".toolgate", "cache"), strconv.Itoa(*c.CacheSeed))
		}
		models = append(models, model)
	}
	return models[0], models[1:]
}

// offlineModels is [Config.newModels] for an agent that is only checked. It reads no credentials.
func (c *Config) offlineModels(names ...string) (first llm.Model, fallbacks []llm.Model) {
	var models []llm.Model
	for _, entry := range c.entriesFor(names) {
		entry.APIKey = "unused"
		if entry.APIType == "anthropic" || entry.Client != "" {
			entry.BaseURL = "http://unused.invalid" // with an address and a key of its own, Claude ignores the environment
		}
		models = append(models, modelOf(entry, nil))
	}
	return models[0], models[1:]
}

func (c *Config) entriesFor(names []string) (all modellist.List) {
	for _, name := range names {
		entries := c.listed.Filter(map[string][]string{"model": {name}})
		if len(entries) == 0 {
			entries = modellist.List{{Model: name, APIType: "anthropic"}}
		}
		all = append(all, entries...)
	}
	return all
}

func modelOf(entry modellist.Entry, clients map[string]modellist.Client) llm.Model {
	made, err := modellist.List{entry}.Models(clients)
	if err != nil {
		return unreachable{entry.Model, err}
	}
	return made[0]
}

// unreachable is a model that could not be made. It fails when it is asked, so that its fallbacks still serve.
type unreachable struct {
	name string
	err  error
}

func (u unreachable) Name() string { return u.name }

func (u unreachable) Send(context.Context, *llm.Request, func(llm.Chunk)) (*llm.Reply, error) {
	return nil, &llm.Error{Message: fmt.Sprint(u.err), Unbilled: true}
}

// ModelWarnings returns what is likely to stop the config's models from answering.
func (c *Config) ModelWarnings() (warnings Faults) {
	prices := c.priceTable()
	for i, model := range append([]string{c.Model}, c.FallbackModels...) {
		at := c.keys["model"]
		if i > 0 {
			at = c.at("fallback_models")
		}
		if prices.Retired(model) {
			warnings = append(warnings, at.faultf("the model %s is retired; use a current one, such as %s", model, prices.Suggest(model)))
		} else if !prices.Known(model) {
			warnings = append(warnings, at.faultf("the model %s has no known price, so a budget refuses it and its cost is unknown; add it under prices, or use %s", model, prices.Suggest(model)))
		}
	}
	return append(warnings, c.unregistered()...)
}
