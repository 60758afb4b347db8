package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/hook"
)

// exitBlock is the one exit code of a hook that makes Claude Code stop an action.
const exitBlock = 2

// hookFlags select the rules of a local hook.
type hookFlags struct {
	contracts, context []string
	policy             string
}

func (f *hookFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&f.contracts, "contracts", nil, "an APE `FILE` of contracts, beside the config's; repeatable")
	contextFlag(cmd, &f.context)
	policyFlag(cmd, &f.policy)
}

func (a *app) hookCommand() *cobra.Command {
	var flags hookFlags
	cmd := &cobra.Command{
		Use:   "hook",
		Short: "Put the tool calls of Claude Code behind your contracts",
		Long: `Judge and record one hook event of Claude Code or the Agent SDK, read from stdin.
"toolgate hook install" has Claude Code run this command.

A refusal denies the call, with the reason. A call that needs approval goes to Claude Code's own
prompt. A pass prints nothing, so Claude Code's permissions still apply. Any fault blocks.`,
		Example: "  toolgate hook install",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.hook(cmd.Context(), flags) },
	}
	flags.register(cmd)
	cmd.AddCommand(a.hookInstallCommand(), a.hookUninstallCommand())
	return cmd
}

func (a *app) hook(ctx context.Context, flags hookFlags) error {
	if a.stdin.terminal {
		return usagef("this command is for Claude Code to run; to set that up: %s", a.commandLine("hook", "install"))
	}
	input, err := a.stdin.all(ctx)
	var output []byte
	if err == nil {
		output, err = a.answerHook(ctx, flags, []byte(input))
	}
	if err != nil {
		event, _ := hook.Parse([]byte(input))
		if event.Name != hook.PostToolUse {
			a.stderr.line(plain("toolgate could not check this, so it is blocked."))
			a.explain(nil, err)
			return exit(exitBlock)
		}
		output = event.Block(err.Error()) // an exit code would not keep the result from the model
	}
	if len(output) == 0 {
		return nil
	}
	if err := a.stdout.json(json.RawMessage(output)); err != nil {
		return &exitError{exitBlock, err}
	}
	return nil
}

func (a *app) answerHook(ctx context.Context, flags hookFlags, input []byte) ([]byte, error) {
	settings, err := a.hookConfig(flags)
	if err != nil {
		return nil, err
	}
	settings.Logger = slog.New(slog.NewTextHandler(a.stderr, nil))
	settings.Store, err = a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	secret, err := hookSecret()
	if err != nil {
		return nil, fmt.Errorf("the hook keeps a secret in your configuration folder: %w", err)
	}
	return gateway.AnswerHook(ctx, settings, secret, input)
}

// hookConfig refuses to go on with no rules, since a config that is missing or empty would pass every call.
func (a *app) hookConfig(flags hookFlags) (none gateway.Config, _ error) {
	cfg, err := a.optionalConfig()
	if err != nil {
		return none, err
	}
	if cfg.IsBlank() && len(flags.contracts)+len(a.apeFiles) == 0 {
		return none, usagef("%s is missing or empty; name the config with -c, or give rules with --contracts", a.configFile())
	}
	cfg, err = withRules(cfg, flags.policy, flags.contracts)
	if err != nil {
		return none, err
	}
	settings, err := cfg.GatewayConfig(flags.context...)
	settings.Observer, settings.Policies = a.observe(cfg), nil
	return settings, err
}

func policyFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "policy", "", "use the rules of the config's policy of this `NAME`")
}

// withRules returns a config under the policy and with the contracts that a command line names.
func withRules(cfg *config.Config, policy string, contracts []string) (*config.Config, error) {
	cfg, err := cfg.UnderPolicy(policy)
	if err == nil && len(contracts) > 0 {
		err = cfg.AddContracts(contracts...)
	}
	return cfg, err
}
