package cli

import (
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/journal"
)

// firstArgument limits a completion to a command's first argument.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// completeRun offers the ids of the newest runs.
func (a *app) completeRun(filter journal.Filter) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		if source, err := a.openRuns(cmd.Context()); err == nil {
			filter.Limit = 50
			runs, _ := source.List(cmd.Context(), filter)
			for _, run := range runs {
				ids = append(ids, cobra.CompletionWithDesc(run.Run, excerpt(run.Prompt, 60)))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}

func (a *app) completePending(cmd *cobra.Command, args []string, typed string) (ids []string, _ cobra.ShellCompDirective) {
	if len(args) != 1 {
		return firstArgument(a.completeRun(journal.Filter{Pending: true}))(cmd, args, typed)
	}
	policy, known := a.displayPolicy()
	if _, state, err := a.loadRun(cmd.Context(), args[0]); err == nil && known {
		for _, call := range state.Pending() {
			call.Input, _ = policy.Request(call.Input)
			ids = append(ids, cobra.CompletionWithDesc(call.ID, excerpt(call.Tool+" "+compact(call.Input), 60)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeTool(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if cfg, err := a.loadConfig(); err == nil {
		for _, tool := range cfg.KnownTools() {
			names = append(names, cobra.CompletionWithDesc(tool.Name, excerpt(tool.Description, 60)))
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeKey(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	reports, _ := a.keyListing().items(cmd.Context(), a)
	for _, key := range reports {
		if key.Revoked.IsZero() {
			names = append(names, key.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) completeModel(*cobra.Command, []string, string) (names []string, _ cobra.ShellCompDirective) {
	if cfg, err := a.optionalConfig(); err == nil {
		names = cfg.ModelNames()
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
