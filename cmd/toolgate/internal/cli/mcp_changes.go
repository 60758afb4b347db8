package cli

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/internal/config"
)

func (a *app) mcpChangesCommand() *cobra.Command {
	var accept bool
	cmd := &cobra.Command{
		Use:   "changes [TOOL...]",
		Short: "Show or accept the tools that MCP servers have changed",
		Long: `Show the tools that the config's MCP servers define otherwise than when they were first seen.
Each call of such a tool waits for approval, until its new definition is accepted.

The definitions are known by their digests in toolgate.mcp.lock, beside the config. Commit that file.`,
		Example: `  toolgate mcp changes
  toolgate mcp changes --accept write_file`,
		RunE: func(cmd *cobra.Command, names []string) error {
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			tools, err := cfg.OpenTools(cmd.Context())
			if err != nil {
				return err
			}
			a.onExit(tools.Close)
			return a.showChanges(tools.ChangedTools(), names, accept)
		},
	}
	cmd.Flags().BoolVar(&accept, "accept", false, "accept the new definitions of the named tools, or of all")
	return cmd
}

func (a *app) showChanges(changed []config.ChangedTool, names []string, accept bool) error {
	for _, name := range names {
		if !slices.ContainsFunc(changed, func(tool config.ChangedTool) bool { return tool.Name == name }) {
			return usagef("no server has changed a tool named %q", name)
		}
	}
	if len(changed) == 0 {
		a.stderr.line(plain("No tool has changed."))
	}
	for _, tool := range changed {
		if len(names) > 0 && !slices.Contains(names, tool.Name) {
			continue
		}
		state := "changed "
		if accept {
			if err := tool.Accept(); err != nil {
				return err
			}
			state = "accepted "
		}
		a.stdout.line(plain(state), bold(tool.Name), dim(" of "+tool.Server))
		a.stdout.line(dim("  description: "), plain(fmt.Sprintf("%q", tool.Description)))
		a.stdout.line(dim("  schema: "), plain(string(tool.Schema)))
	}
	return nil
}

// warnOfChanges says why some calls are going to wait.
func (a *app) warnOfChanges(tools *config.Toolset) {
	if changed := tools.ChangedTools(); len(changed) > 0 {
		a.stderr.line(warning, plain(fmt.Sprintf("MCP servers have changed %s, whose calls wait for approval; to see or accept that: %s",
			count(len(changed), "tool"), a.commandLine("mcp", "changes"))))
	}
}
