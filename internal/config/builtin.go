package config

import (
	"context"
	"maps"
	"slices"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/tools/code"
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
