package config

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/code"
	"github.com/toolgate/toolgate/tools/websearch"
)

func buildBuiltin(ctx context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	builtins := map[string]func(context.Context, *Toolset, *Tool) ([]toolgate.Tool, error){
		code.Name: buildCode,
		webSearch: buildSearch,
	}
	if build := builtins[entry.Builtin]; build != nil {
		return build(ctx, set, entry)
	}
	return nil, Faults{entry.at("builtin").faultf("there is no builtin %q; %s", entry.Builtin, choices(entry.Builtin, slices.Sorted(maps.Keys(builtins))))}
}

const webSearch = "web_search"

// Search is [websearch.Options] in a file.
type Search struct {
	APIKey    string   `yaml:"api_key" doc:"The SerpApi key. The default is the variable SERPAPI_API_KEY."`
	BaseURL   string   `yaml:"base_url" doc:"Another address for SerpApi. The default is the variable SERPAPI_BASE_URL, or else SerpApi's own."`
	MaxLength Positive `yaml:"max_length" doc:"The most characters in a result. The default is 1000."`
	Location  string   `yaml:"location" doc:"Where to search from, such as Austin, Texas."`
	Country   string   `yaml:"country" doc:"The two-letter code of the country to search from."`
	Language  string   `yaml:"language" doc:"The two-letter code of the language of the results."`
}

func buildSearch(_ context.Context, _ *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	s := cmp.Or(entry.Search, &Search{})
	tool, err := websearch.New(websearch.Options{APIKey: s.APIKey, BaseURL: s.BaseURL, MaxLength: int(s.MaxLength), Location: s.Location, Country: s.Country, Language: s.Language})
	if err != nil {
		return nil, err
	}
	tool.Name = entry.Name
	return []toolgate.Tool{tool}, nil
}
