package cli

import (
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/cmd/toolgate/internal/audit"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/logs"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/external"
	"github.com/toolgate/toolgate/internal/textfile"
)

type auditFlags struct {
	contracts, context                    []string
	timezone, errorPattern, tools, member string
	json, gateway, draft                  bool
}

func (a *app) auditCommand() *cobra.Command {
	var flags auditFlags
	cmd := &cobra.Command{
		Use:   "audit [--contracts FILE] LOG...",
		Short: "Find the calls in recorded conversations that the gate would refuse",
		Long: `Find the calls in recorded conversations that the gate would refuse. Nothing is run.
With no contracts, list the tools that were called; --draft writes first contracts for them.

A LOG is a JSON or JSON Lines file, or a folder of them; - reads stdin. It may hold messages in
Claude's, OpenAI's or LangChain's form, Responses items, logged requests, Claude Code sessions,
Langfuse traces or OpenTelemetry spans. Tool definitions in a log have their schemas enforced.

The exit code is 3 if a call would be refused or wait for approval, or a result would be withheld.
Otherwise it is 1 if something could not be read, or there was no conversation.
It is 2 if the first conversation lacks context that the contracts read.

Without --contracts, the config's contracts, context and timezone apply. A draft shows what did
happen, not what may, and it quotes values from the logs, so read it before you use or share it.`,
		Example: `  toolgate audit ~/.claude/projects
  toolgate audit --draft traces/ > refunds.ape
  toolgate audit --contracts refunds.ape --context now=2027-01-02T09:00:00Z chats.jsonl
  gunzip -c chats.jsonl.gz | toolgate audit --contracts refunds.ape --json -`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if len(paths) == 0 && a.stdin.terminal {
				return usagef("a log is missing: %s", cmd.UseLine())
			} else if len(paths) == 0 {
				paths = []string{"-"}
			}
			if flags.draft && (flags.json || len(flags.contracts)+len(a.apeFiles) > 0) {
				return usagef("--draft prints new contracts, so it cannot be used with --json or with contracts")
			}
			auditor, err := a.newAuditor(flags)
			if err != nil {
				return err
			}
			files, err := logs.Find(paths, a.stdin.reader)
			if err != nil {
				return usagef("%v", err)
			}
			return a.newAuditRun(auditor, flags).run(cmd.Context(), files)
		},
	}
	cmd.Flags().StringArrayVar(&flags.contracts, "contracts", nil, "an APE `FILE` of contracts; repeatable")
	contextFlag(cmd, &flags.context)
	cmd.Flags().StringVar(&flags.timezone, "timezone", "", "the `ZONE` of dates, and of times with no offset (default UTC)")
	cmd.Flags().StringVar(&flags.errorPattern, "error-pattern", "", "a `REGEXP` that matches failed results which have no error flag (default: the config's, or "+external.DefaultErrorPattern+")")
	cmd.Flags().BoolVar(&flags.gateway, "gateway", false, "judge a turn's calls before any of their results, as the gateway does")
	cmd.Flags().StringVar(&flags.tools, "tools", "", "a JSON `FILE` of tool definitions, for conversations that have none")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print a line of JSON for each finding")
	cmd.Flags().StringVar(&flags.member, "member", "", "the `PATH` of the messages in each record, such as request.history, if it has several arrays of them")
	cmd.Flags().BoolVar(&flags.draft, "draft", false, "print contracts to start from, with the types and the rules that the logs suggest")
	cmd.MarkFlagFilename("contracts", "ape")
	return cmd
}

// newAuditor reads a config only if one is named, or if there are no contracts to check without it.
func (a *app) newAuditor(flags auditFlags) (*audit.Auditor, error) {
	path := a.configPath
	if len(flags.contracts)+len(a.apeFiles) == 0 && !flags.draft && a.hasConfig() {
		path = a.configFile()
	}
	cfg, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	if flags.timezone != "" {
		if err := cfg.Timezone.UnmarshalText([]byte(flags.timezone)); err != nil {
			return nil, usagef("--timezone: %v", err)
		}
	}
	if err := cfg.AddContracts(slices.Concat(flags.contracts, a.apeFiles)...); err != nil {
		return nil, err
	}
	settings, err := cfg.ClientSettings()
	if err != nil {
		return nil, err
	}
	if flags.errorPattern != "" {
		settings.ErrorPattern, err = regexp.Compile(flags.errorPattern)
		if err != nil {
			return nil, usagef("--error-pattern: %v", err)
		}
	}
	if flags.draft { // contracts would withhold results whose types it needs
		settings = external.Settings{ErrorPattern: settings.ErrorPattern}
	}
	auditor := &audit.Auditor{AsGateway: flags.gateway, Reading: logs.Options{Member: flags.member, Zone: cfg.Timezone.Location()}}
	auditor.Policy, err = external.NewPolicy(settings)
	if err != nil {
		return nil, usagef("%v", err)
	}
	auditor.Context, err = cfg.RunContext(nil, flags.context)
	if err != nil {
		return nil, err
	}
	if flags.tools != "" {
		text, err := textfile.Read(flags.tools, maxRequestBytes)
		if err == nil {
			auditor.Tools, err = logs.ParseTools(text)
		}
		if err != nil {
			return nil, usagef("--tools %s: %v", flags.tools, err)
		}
		if err := auditor.CheckRules(); err != nil {
			return nil, config.APEFaults(err)
		}
	}
	return auditor, nil
}
