package upstream

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/claudemodel"
)

// A Provider is a company that serves Claude.
type Provider string

// The providers.
const (
	Anthropic Provider = "anthropic"
	Bedrock   Provider = "bedrock"
	Vertex    Provider = "vertex"
)

// AnthropicURL is where the Claude API is.
const AnthropicURL = "https://api.anthropic.com"

// A Config describes one upstream.
type Config struct {
	Provider Provider // empty means Anthropic
	BaseURL  string   // empty means the provider's own
	// APIKey is Anthropic's key, a Bedrock API key, or an access token for Vertex. Without one, a
	// cloud's credentials are found as its own tools find them, when they are first needed.
	APIKey string

	Region string            // of Bedrock or Vertex
	Models map[string]string // the cloud's id for a model, where it is not the usual one

	// InferenceProfile says where Bedrock may serve a request, such as "eu" or "global". Empty means
	// the geography of Region.
	InferenceProfile string
	AWSProfile       string // names credentials in the AWS config files

	Project         string // of Google Cloud
	CredentialsFile string // of a Google service account or workload identity
}

// A Fault is a setting of an upstream that is wrong or missing.
type Fault struct {
	Key    string // the setting's name in toolgate.yaml
	Reason string // continues a sentence that starts with the key
}

func (f *Fault) Error() string { return f.Key + " " + f.Reason }

// Validate returns a [*Fault] for each setting that is wrong, joined. It does not look for credentials.
func (c Config) Validate() error {
	provider := cmp.Or(c.Provider, Anthropic)
	if provider != Anthropic && provider != Bedrock && provider != Vertex {
		return &Fault{"provider", fmt.Sprintf("must be anthropic, bedrock or vertex, not %q", provider)}
	}
	var faults []error
	refuse := func(wrong bool, key, reason string) {
		if wrong {
			faults = append(faults, &Fault{key, reason})
		}
	}
	onlyFor := func(stated bool, key string, providers ...Provider) {
		refuse(stated && !slices.Contains(providers, provider), key, "is not a setting of the provider "+string(provider))
	}
	onlyFor(c.Region != "", "region", Bedrock, Vertex)
	onlyFor(len(c.Models) > 0, "models", Bedrock, Vertex)
	onlyFor(c.InferenceProfile != "", "inference_profile", Bedrock)
	onlyFor(c.AWSProfile != "", "aws_profile", Bedrock)
	onlyFor(c.Project != "", "project", Vertex)
	onlyFor(c.CredentialsFile != "", "credentials_file", Vertex)

	_, err := c.baseURL(AnthropicURL)
	refuse(err != nil, "base_url", "must be an http or https URL") // not repeated, since it may hold a password
	refuse(c.APIKey != "" && c.AWSProfile+c.CredentialsFile != "", "api_key", "cannot be given beside other credentials")
	switch provider {
	case Bedrock:
		isRegion := isName(c.Region, "-") && strings.Contains(c.Region, "-")
		refuse(!isRegion, "region", "must be an AWS region, such as us-east-1")
		refuse(isRegion && !slices.Contains(claudemodel.BedrockProfiles, c.profile()), "inference_profile",
			"must say where Bedrock may serve requests from "+c.Region+": one of "+strings.Join(claudemodel.BedrockProfiles, ", "))
	case Vertex:
		refuse(!isName(c.Region, "-"), "region", "must be global, us, eu or a region such as europe-west1")
		refuse(!isName(c.Project, "-.:"), "project", "must be the id of a Google Cloud project")
	}
	return errors.Join(faults...)
}

// isName reports whether text is safe in a host's name or a path.
func isName(text, punctuation string) bool {
	const plain = "abcdefghijklmnopqrstuvwxyz0123456789"
	return strings.ContainsAny(text, plain) && strings.Trim(text, plain+punctuation) == ""
}

func (c Config) baseURL(usual string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimSuffix(cmp.Or(strings.TrimSpace(c.BaseURL), usual), "/"))
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("not an http or https URL")
	}
	return base, nil
}

// profile keeps requests within the region's geography unless the user says otherwise. It is empty
// for a region that has no geography of its own.
func (c Config) profile() string {
	switch {
	case c.InferenceProfile != "":
		return c.InferenceProfile
	case strings.HasPrefix(c.Region, "us-gov-"):
		return "us-gov"
	case strings.HasPrefix(c.Region, "us-"), strings.HasPrefix(c.Region, "eu-"):
		return c.Region[:2]
	case c.Region == "ap-northeast-1", c.Region == "ap-northeast-3":
		return "jp"
	case c.Region == "ap-southeast-2", c.Region == "ap-southeast-4":
		return "au"
	}
	return ""
}

// statedID returns the id that Models gives a model, under the name asked for or its alias.
func (c Config) statedID(model string) string {
	alias, _, _ := strings.Cut(claudemodel.VertexID(model), "@")
	return cmp.Or(c.Models[model], c.Models[alias])
}
