package config

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire/rawjson"
	"github.com/toolgate/toolgate/llm"
	"github.com/toolgate/toolgate/modellist"
)

// An Upstream is one place where Claude is reached.
type Upstream struct {
	source

	Provider string `yaml:"provider" doc:"anthropic, the default, bedrock or vertex."`
	BaseURL  string `yaml:"base_url" doc:"The address to use in place of the provider's own."`
	APIKey   string `yaml:"api_key" doc:"Anthropic's key, a Bedrock API key, or an access token for Vertex. The default is the provider's usual variables and files."`

	Region string            `yaml:"region" doc:"The region of Bedrock or Vertex, such as us-east-1, or global for Vertex."`
	Models map[string]string `yaml:"models" doc:"The cloud's id for a model, such as the ARN of an application inference profile, where it is not the usual one."`

	InferenceProfile string `yaml:"inference_profile" doc:"Where Bedrock may serve a request, such as eu or global. The default is the geography of the region."`
	AWSProfile       string `yaml:"aws_profile" doc:"The profile in the AWS config files that has the credentials for Bedrock."`

	Project         string `yaml:"project" doc:"The Google Cloud project, for Vertex."`
	CredentialsFile Path   `yaml:"credentials_file" doc:"The JSON file of a Google service account or workload identity, for Vertex."`
}

func (u *Upstream) validate() (faults Faults) {
	err := u.stated().Validate()
	parts := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		parts = joined.Unwrap()
	}
	for _, part := range parts {
		if fault, ok := errors.AsType[*upstream.Fault](part); ok {
			faults = append(faults, u.at(fault.Key).faultf("an upstream's %v", fault))
		}
	}
	if u.isAnthropic() && u.BaseURL != "" && !u.has("api_key") && !isEnvironmentsServer(u.BaseURL) {
		faults = append(faults, u.at("base_url").faultf("an upstream with a base_url of its own needs an api_key, such as ${ANTHROPIC_API_KEY}"))
	}
	return faults
}

func (u *Upstream) isAnthropic() bool {
	return u.Provider == "" || u.Provider == string(upstream.Anthropic)
}

func isEnvironmentsServer(address string) bool {
	return strings.TrimSuffix(address, "/") == strings.TrimSuffix(cmp.Or(os.Getenv("ANTHROPIC_BASE_URL"), upstream.AnthropicURL), "/")
}

func (u *Upstream) stated() upstream.Config {
	return upstream.Config{
		Provider: upstream.Provider(u.Provider), BaseURL: u.BaseURL, APIKey: u.APIKey, Region: u.Region, Models: u.Models,
		InferenceProfile: u.InferenceProfile, AWSProfile: u.AWSProfile, Project: u.Project, CredentialsFile: u.CredentialsFile.Name,
	}
}

// upstreamConfigs returns the upstreams, with what the environment says of the Claude API.
func (c *Config) upstreamConfigs() (configs []upstream.Config) {
	for _, u := range c.Upstreams {
		config := u.stated()
		if u.isAnthropic() {
			config.BaseURL = cmp.Or(config.BaseURL, os.Getenv("ANTHROPIC_BASE_URL"))
			config.APIKey = cmp.Or(config.APIKey, os.Getenv("ANTHROPIC_API_KEY"))
		}
		configs = append(configs, config)
	}
	return configs
}

func (c *Config) loadUpstreams() (faults Faults) {
	if len(c.Upstreams) == 0 {
		return nil
	}
	for _, u := range c.Upstreams {
		c.secrets = c.secrets.With(secretsIn("API_KEY", u.APIKey)...)
	}
	c.pool = sync.OnceValues(func() (*upstream.Pool, error) { return upstream.New(c.upstreamConfigs()) })
	for _, entry := range c.listed {
		for _, name := range []string{"default_headers", "aws_region", "aws_access_key", "gcp_project_id"} {
			if c.usesUpstreams(entry) && !rawjson.Value(entry.Raw).Get(name).IsNull() {
				faults = append(faults, c.at("upstreams").faultf("the entry for %s has %s, which upstreams do not take; remove one of the two", entry.Model, name))
			}
		}
	}
	return faults
}

// usesUpstreams reports whether an entry is Claude, with no address or key of its own.
func (c *Config) usesUpstreams(entry modellist.Entry) bool {
	return c.pool != nil && c.isClaude(entry) && entry.BaseURL == "" && entry.APIKey == ""
}

func (c *Config) isClaude(entry modellist.Entry) bool {
	if entry.Client != "" {
		return entry.Client == "AnthropicClient" && c.clients[entry.Client] == nil
	}
	return entry.APIType == "anthropic"
}

func (c *Config) liveModel(entry modellist.Entry) llm.Model {
	if !c.usesUpstreams(entry) {
		return modelOf(entry, c.clients)
	}
	pool, err := c.pool()
	if err != nil {
		return unreachable{entry.Model, err}
	}
	return pool.Model(entry.Model, entry.Request)
}

// claudeFallbacks returns the fallback models that the gateway can reach.
func (c *Config) claudeFallbacks() []string {
	return slices.DeleteFunc(slices.Clone(c.FallbackModels), func(name string) bool {
		return !slices.ContainsFunc(c.entriesFor([]string{name}), c.isClaude)
	})
}
