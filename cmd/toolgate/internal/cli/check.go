package cli

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/ape"
	"github.com/toolgate/toolgate/internal/config"
)

func (a *app) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check [FILE...]",
		Short: "Find every fault in the config and its APE files",
		Long: `Find every fault in the config and the APE files that it names, or in the given files.

It also lists warnings, the notes in APE files that nothing enforces, and the variables that are
masked as secrets. Only faults make it exit with 2. It calls no tool and no model, and needs no key.
It does start the config's MCP servers, to list their tools.`,
		Example: `  toolgate check
  toolgate check refunds.ape staging.yaml`,
		ValidArgsFunction: cobra.FixedCompletions([]string{"ape", "yaml", "yml"}, cobra.ShellCompDirectiveFilterFileExt),
		RunE: func(cmd *cobra.Command, files []string) error {
			if len(files) == 0 {
				cfg, err := a.loadConfig()
				if err != nil {
					return err
				}
				name := strings.Join(a.apeFiles, ", ")
				if a.hasConfig() {
					name = a.configFile()
				}
				return a.checkConfig(cmd.Context(), name, cfg)
			}
			var all config.Faults
			for _, file := range files {
				err := a.checkFile(cmd.Context(), file)
				if faults, ok := errors.AsType[config.Faults](err); ok {
					all = append(all, faults...)
				} else if err != nil {
					return err
				}
			}
			if len(all) > 0 {
				return all
			}
			return nil
		},
	}
}

func (a *app) checkFile(ctx context.Context, file string) error {
	switch strings.ToLower(filepath.Ext(file)) {
	case ".yaml", ".yml", ".json":
		cfg, err := config.Load(file, a.apeFiles...)
		if err != nil {
			return err
		}
		return a.checkConfig(ctx, file, cfg)
	}
	return a.checkAPE(file)
}

func (a *app) checkConfig(ctx context.Context, name string, cfg *config.Config) error {
	tools, err := a.openTools(ctx, cfg)
	if err != nil {
		return err
	}
	if err := tools.Check(); err != nil {
		return err
	}
	if err := cfg.CheckWebhookVariables(); err != nil {
		return err
	}
	if names := cfg.SecretVariables(); len(names) > 0 {
		a.stderr.line(dim("masked as secrets: "), plain(strings.Join(names, ", ")))
	}
	a.showChecked(name, count(len(tools.Tools), "tool"), tools.Warnings(), cfg.Notes())
	return nil
}

func (a *app) showChecked(name, holds string, warnings, notes config.Faults) {
	a.showFaults(warning, warnings)
	a.showFaults(dim("not enforced: "), notes)
	if len(warnings) > 0 {
		holds += ", " + count(len(warnings), "warning")
	}
	a.stdout.line(green("ok "), plain(name), dim(" · "+holds))
}

func (a *app) checkAPE(file string) error {
	program, err := ape.Load(file)
	if err != nil {
		return config.APEFaults(err)
	}
	tools := len(program.Tools())
	holds := count(tools, "tool") + ", " + count(len(program.Tasks())-tools, "contract")
	if rules := len(program.Rules()); rules > 0 {
		holds += ", " + count(rules, "shared rule")
	}
	a.showChecked(file, holds, config.Diagnosed(program.Warnings()), config.Diagnosed(program.Notes()))
	return nil
}
