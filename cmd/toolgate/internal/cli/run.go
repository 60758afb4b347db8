package cli

import (
	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/llm"
)

func (a *app) runCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [PROMPT]",
		Short: "Give the agent a task",
		Long: `Give the agent a task, and run the calls that the gate admits until it has answered.

The answer goes to stdout; calls, verdicts and the cost go to stderr. With no PROMPT,
or with -, the prompt is read from stdin. Whatever stops a run, "resume" goes on with it.

A reply streams to stdout only if that is a terminal. A pipe or a file gets the final answer once,
so it never has the text of an attempt that was retried. An answer that was cut off at max_tokens is
printed too, with exit code 4. Attachments may be PNG, JPEG, GIF, WebP, PDF or text, of 24 MiB in
all.

--json prints one object:

  run, stop, detail  the run's id, why it stopped, and the same in words
  text               the last reply, which is a finished answer only if stop is done
  cost_usd           the whole run's cost as a decimal string, with upper bounds; null if unknown
  cost               its parts: exact_usd, upper_bound_usd and unknown
  pending            the calls that wait: id, tool, input, reason, and as faults the rules that ask
  outcome_unknown    the calls that may or may not have taken effect: id and tool`,
		Example: `  toolgate run "Refund order A-1042" --context customer=c-17
  toolgate run "What is the total?" --attach invoice.pdf --budget 0.25
  toolgate run --json < ticket.txt`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			prompt, err := a.stdin.argument(ctx, args, 0)
			if err != nil {
				return err
			}
			if llm.IsBlank(prompt) && len(flags.attach) == 0 {
				return usagef("the prompt is empty; give it as an argument, or on stdin")
			}
			values, err := cfg.RunContext(nil, flags.context)
			if err != nil {
				return err
			}
			for _, name := range cfg.MissingContext(values) {
				a.warn("calls whose contracts read context." + name + " will be refused; give --context " + name + "=VALUE")
			}
			return a.drive(ctx, cfg, &flags, prompt, toolgate.WithContext(values))
		},
	}
	a.addRunFlags(cmd, &flags)
	return cmd
}
