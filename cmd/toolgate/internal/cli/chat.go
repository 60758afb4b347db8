package cli

import (
	"context"
	"errors"
	"io"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/llm"
)

func (a *app) chatCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "chat [MESSAGE]",
		Short: "Talk with the agent, or start the config's multi-agent chat",
		Long: `Talk with the agent, a line at a time, until "exit" or the end of the input.

If the config has a chat, hold that instead, and print who said what to whom. What its agents
ask a person is read from stdin; at the end of the input the chat waits, with exit code 5.
Either way it is one run, under one budget, and "resume" goes on with it.

For a config's chat, --json has the members that it has for "run", with the last summary as text. It
adds history, summaries, human_inputs, by_agent, and end, which is terminated, exit, max_turns,
max_auto_replies, nothing_to_say or no_speaker.`,
		Example: `  toolgate chat
  toolgate chat "Plot this year's sales" --budget 0.50`,
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			values, err := cfg.RunContext(nil, flags.context)
			if err != nil {
				return err
			}
			var message string
			if len(args) > 0 {
				if message, err = a.stdin.argument(ctx, args, 0); err != nil {
					return err
				}
			}
			if llm.IsBlank(message) && (len(cfg.Chat) == 0 || cfg.Chat[0].Message == "") {
				if message, err = a.nextMessage(ctx); errors.Is(err, io.EOF) {
					return usagef("there is no message; give one as an argument, or on stdin")
				} else if err != nil {
					return err
				}
			}
			if len(cfg.Chat) > 0 {
				return a.holdChat(ctx, cfg, &flags, message, toolgate.WithContext(values))
			}
			return a.talk(ctx, cfg, &flags, message, values)
		},
	}
	a.addRunFlags(cmd, &flags)
	return cmd
}

// nextMessage reads a line that is not empty. The error is io.EOF once the user has left.
func (a *app) nextMessage(ctx context.Context) (string, error) {
	for {
		if a.stdin.terminal {
			a.stderr.print(bold("> "))
		}
		switch line, err := a.ask(ctx); {
		case line == "exit":
			return "", io.EOF
		case line != "" || err != nil:
			return line, err
		}
	}
}

// talk continues one run with each line that the user types, until they leave or something stops it.
func (a *app) talk(ctx context.Context, cfg *config.Config, flags *runFlags, message string, values toolgate.Context) error {
	attachments, err := readAttachments(flags.attach)
	if err != nil {
		return err
	}
	agent, options, err := a.newAgent(ctx, cfg, flags)
	if err != nil {
		return err
	}
	options = append(options, toolgate.WithContext(values), toolgate.Attach(attachments...))
	policy := cfg.Policy()
	for heading := cfg.Model; ; heading = "" {
		v := a.newView(cfg, flags.json)
		v.model, v.policy = heading, policy
		if err := v.follow(agent.Stream(ctx, message, options...)); err != nil {
			return err
		}
		if err := a.conclude(v, flags); err != nil {
			return err
		}
		if message, err = a.nextMessage(ctx); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		options, policy = []toolgate.RunOption{toolgate.Resume(v.stop.Run)}, v.policy
	}
}
