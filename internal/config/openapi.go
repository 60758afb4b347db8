package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/toolname"
	"github.com/toolgate/toolgate/tools/openapi"
)

// API is the keys of an entry with openapi: [openapi.Options] in a file.
type API struct {
	BaseURL           string              `yaml:"base_url" doc:"For openapi, the address of the API. The default is the server that the description names."`
	Headers           map[string]string   `yaml:"headers" doc:"For openapi, headers for each request."`
	Query             map[string]string   `yaml:"query" doc:"For openapi, query parameters for each request."`
	IdempotencyHeader string              `yaml:"idempotency_header" doc:"For openapi, a header for the call's idempotency key, such as Idempotency-Key."`
	MaxResponse       Size                `yaml:"max_response" doc:"For openapi, the largest response that is read. The default is 10MiB."`
	Operations        map[string]Settings `yaml:"tools" doc:"For openapi, settings for single operations, by name."`
}

// validateImports checks the keys of the entries that take many tools from a file.
func (t *Tool) validateImports() (faults Faults) {
	belongTo := func(owner string, allowed bool, keys ...string) {
		for _, key := range keys {
			if t.has(key) && !allowed {
				faults = append(faults, t.at(key).faultf("%s belongs to an entry with %s%s", key, owner, t.nestingHint(key)))
			}
		}
	}
	apiKeys, _ := keysOf(reflect.TypeFor[API]())
	hostKeys, _ := keysOf(reflect.TypeFor[Host]())
	imports := t.has("openapi") || t.has("mcp_servers")
	belongTo("openapi", t.has("openapi"), apiKeys...)
	belongTo("mcp_servers", t.has("mcp_servers"), hostKeys...)
	belongTo("openapi or mcp_servers", imports, "include", "exclude")
	if imports && t.has("name") {
		faults = append(faults, t.at("name").faultf("the file names its own tools; choose among them with include"))
	}
	if t.has("include") && len(t.Include) == 0 {
		faults = append(faults, t.at("include").faultf("include lists nothing; leave it out to use everything"))
	}
	return faults
}

// nestingHint says where a key goes that is also one of a section of the entry.
func (t *Tool) nestingHint(key string) string {
	for section, fields := range map[string]reflect.Type{"http": reflect.TypeFor[HTTP](), "mcp": reflect.TypeFor[MCP](), "search": reflect.TypeFor[Search]()} {
		if keys, _ := keysOf(fields); t.has(section) && slices.Contains(keys, key) {
			return "; here, indent it under " + section
		}
	}
	return ""
}

func buildOpenAPI(_ context.Context, set *Toolset, entry *Tool) ([]toolgate.Tool, error) {
	return set.loadOperations(entry, entry.BaseURL)
}

// describeOperations returns an entry's tools for judging calls that are not made here, so it
// needs neither the API's address nor its keys.
func (s *Toolset) describeOperations(entry *Tool) ([]toolgate.Tool, Faults) {
	if entry.OpenAPI.Name == "" { // a variable in it is not set
		return nil, entry.unset
	}
	tools, err := s.loadOperations(entry, cmp.Or(entry.BaseURL, "https://unused.invalid"))
	return tools, faultsOf(entry.at("openapi"), err)
}

func (s *Toolset) loadOperations(entry *Tool, baseURL string) ([]toolgate.Tool, error) {
	secrets := slices.Concat(s.secretsWith(entry.Headers), s.secretsWith(entry.Query))
	var skipped Faults
	tools, err := openapi.Load(entry.OpenAPI.Name, openapi.Options{
		BaseURL: baseURL, Headers: entry.Headers, Query: entry.Query, Include: entry.Include, Exclude: entry.Exclude,
		Secrets: secrets, IdempotencyHeader: entry.IdempotencyHeader, MaxResponse: int64(entry.MaxResponse),
		OnSkip: func(why error) { skipped = append(skipped, entry.at("openapi").faultf("%v", why)) },
	})
	if err != nil && len(tools) == 0 { // these say why it has none
		return nil, append(faultsOf(entry.at("openapi"), err), skipped...)
	}
	if err != nil {
		return nil, err
	}
	s.skipped = append(s.skipped, skipped...)
	names := namesOf(tools)
	stated := map[string]string{} // the key that has settings for each tool
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(entry.Operations)) {
		name := toolname.Valid(key)
		switch {
		case !slices.Contains(names, name):
			errs = append(errs, fmt.Errorf("tools has settings for %s, which is not among the operations in use; %s", key, choices(name, names)))
		case stated[name] != "":
			errs = append(errs, fmt.Errorf("tools has settings for both %s and %s, which are one operation", stated[name], key))
		}
		stated[name] = key
	}
	return tools, errors.Join(errs...)
}

// operationSettings returns what the entry states for one operation, which it may call by its
// operationId or by its tool's name.
func (t *Tool) operationSettings(name string) Settings {
	for key, own := range t.Operations {
		if toolname.Valid(key) == name {
			return own.over(t.Settings)
		}
	}
	return t.Settings
}
