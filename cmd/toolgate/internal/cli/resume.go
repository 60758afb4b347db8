package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/chat"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
)

func (a *app) resumeCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "resume RUN [MESSAGE]",
		Short: "Go on with a run, from wherever it stopped",
		Long: `Go on with a run after an approval, a limit, an error, Ctrl-C or a crash.

Finished calls keep their results. A write that was running is never repeated: its outcome
is reported as unknown. A MESSAGE (- for stdin) continues the conversation, and denies the
calls that are still waiting. The run keeps its --model, --budget and context unless given others.

The first resume after a crash takes a few seconds, in which the store makes sure that the other
process is dead. If it is alive, the resume fails. A chat between agents takes a MESSAGE only if it
is waiting for a person or is done.`,
		Example: `  toolgate resume run_5kq2hw7vj3tdn4xa
  toolgate resume run_5kq2hw7vj3tdn4xa "Refund the shipping too"
  toolgate resume run_5kq2hw7vj3tdn4xa --budget 2`,
		Args:              takes(1, 2),
		ValidArgsFunction: firstArgument(a.completeRun(journal.Filter{})),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.resume(cmd.Context(), &flags, args) },
	}
	a.addRunFlags(cmd, &flags)
	return cmd
}

func (a *app) resume(ctx context.Context, flags *runFlags, args []string) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	store, state, err := a.loadRun(ctx, args[0])
	if err != nil {
		return err
	}
	options, err := a.resumeOptions(cfg, state, flags.context)
	if err != nil {
		return err
	}
	var message string
	if len(args) > 1 {
		if message, err = a.stdin.argument(ctx, args, 1); err != nil {
			return err
		}
	}
	if flags.earlier, err = store.Journal().Read(ctx, state.Start.Run, state.Start.Owner, 0); err != nil {
		return err
	}
	flags.inherit(state.Start)
	if !hasTranscript(state) && chat.IsChat(flags.earlier) {
		return a.holdChat(ctx, cfg, flags, message, options...)
	}
	if message == "" && !hasTranscript(state) {
		return a.resumeCalls(ctx, cfg, state, flags.json, options)
	}
	return a.drive(ctx, cfg, flags, message, options...)
}

// resumeOptions takes a run up with the context that it has, less what the flags replace.
func (a *app) resumeOptions(cfg *config.Config, state *journal.State, context []string) ([]toolgate.RunOption, error) {
	project, err := a.project(cfg)
	if err != nil {
		return nil, err
	}
	options := []toolgate.RunOption{toolgate.Resume(state.Start.Run), toolgate.Owner(state.Start.Owner), toolgate.InProject(project)}
	if len(context) == 0 {
		return options, nil
	}
	values, err := cfg.RunContext(state.Start.Context, context)
	return append(options, toolgate.WithContext(values)), err
}

// hasTranscript tells an agent's run from one that "call" made.
func hasTranscript(state *journal.State) bool { return len(state.Thread("").Messages) > 0 }
