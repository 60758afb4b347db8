// Package cli is the toolgate command. Each subcommand is a file with a method of [app] that
// returns its cobra.Command, and a line in [app.root].
package cli

import (
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/store"
)

// An app is what the commands share. All output goes through its two screens, which let no
// control character through.
type app struct {
	stdin  *input
	stdout *screen // results
	stderr *screen // progress and errors

	configPath string   // as given; "" means the default
	apeFiles   []string // from --ape
	began      bool     // the command line was understood
	closers    []func() error
	observer   toolgate.Observer // set by observe
	store      *store.Store      // set by openStore

	loaded atomic.Pointer[config.Config] // the latest that optionalConfig has read
}

// Main runs the command that the process's arguments name, and returns the exit code.
func Main() int {
	a := &app{stdin: newInput(os.Stdin), stdout: newScreen(os.Stdout), stderr: newScreen(os.Stderr)}
	log.SetOutput(a.stderr)
	root := a.root()
	cmd, err := root.ExecuteContextC(a.untilInterrupted(root))
	code := a.explain(cmd, err)
	if err := a.close(); err != nil && code == exitDone {
		return a.explain(cmd, err)
	}
	return code
}

// Commands returns the tree of commands, to be read and not run.
func Commands() *cobra.Command { return new(app).root() }

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "toolgate",
		Short: "Run Claude's tool calls behind schemas, contracts, approvals and budgets",
		Long: `toolgate runs Claude's tool calls behind schemas, contracts, approvals and budgets.
The model proposes; the runtime decides.

Environment:
  ANTHROPIC_API_KEY    the key for Claude
  ANTHROPIC_BASE_URL   another address for the API
  TOOLGATE_STORE       a file or postgres:// URL (default .toolgate/store.db beside the config)
  TOOLGATE_MCP_TOKEN   the bearer token of mcp --listen
  TOOLGATE_OIDC_CLIENT_SECRET
                       the secret of ui at its identity provider
  TEMPORAL_ADDRESS     Temporal's server, for submit, worker and wake
  OPENAI_API_KEY       the key for models in OpenAI's format; OPENAI_BASE_URL is their address
  SERPAPI_API_KEY      the key for the web_search tool
  OTEL_EXPORTER_OTLP_ENDPOINT
                       where to send traces
  NO_COLOR             turns colour off

Exit codes:
  0 done   1 failed   2 bad usage, config or APE source
  3 a call was refused or denied, audit would refuse one, or replay changed a verdict
  4 stopped by a limit or budget   5 waiting for a person   130 interrupted`,
		Example: `  toolgate demo
  toolgate init
  toolgate run "What is 1234.5 times 6789?"`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := cmd.ValidateRequiredFlags(); err != nil {
				return err
			}
			err := cmd.ValidateFlagGroups()
			a.began = err == nil
			return err
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("toolgate {{.Version}}\n")
	root.PersistentFlags().StringVarP(&a.configPath, "config", "c", "", "the config `FILE` (default "+config.DefaultPath+")")
	root.PersistentFlags().StringArrayVar(&a.apeFiles, "ape", nil, "add the tasks of an APE `FILE` as tools; needs no config")
	root.MarkPersistentFlagFilename("config", "yaml", "yml")
	root.MarkPersistentFlagFilename("ape", "ape")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	group("Start",
		a.demoCommand(),
		a.initCommand(),
		a.mockCommand(),
	)
	group("Run",
		a.runCommand(),
		a.chatCommand(),
		a.resumeCommand(),
		a.approvalsCommand(),
		a.approveCommand(),
		a.denyCommand(),
	)
	group("Many runs",
		a.submitCommand(),
		a.workerCommand(),
		a.wakeCommand(),
	)
	group("Tools and contracts",
		a.callCommand(),
		a.checkCommand(),
		a.testRulesCommand(),
		a.auditCommand(),
		a.schemaCommand(),
		a.genCommand(),
		a.mcpCommand(),
	)
	group("Gateway",
		a.serveCommand(),
		a.keysCommand(),
		a.hookCommand(),
	)
	group("Look back",
		a.runsCommand(),
		a.replayCommand(),
		a.allCallsCommand(),
		a.spendCommand(),
	)
	group("Dashboard",
		a.uiCommand(),
		a.usersCommand(),
		a.changesCommand(),
	)
	addBuiltins(root)
	return root
}

// addBuiltins adds cobra's help and completion commands. Left to themselves they answer a mistyped
// argument with their usage and exit code 0, and the usage ends up in a shell's start-up file.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, args []string) error {
		_, _, err := root.Find(args)
		return err
	}
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args = cobra.ArbitraryArgs
	completion.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
}

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}

// onExit has close called once the command has returned, the last one first.
func (a *app) onExit(close func() error) { a.closers = append(a.closers, close) }

func (a *app) close() (err error) {
	for i := len(a.closers) - 1; i >= 0; i-- {
		if closeErr := a.closers[i](); err == nil {
			err = closeErr
		}
	}
	if failure := a.stdout.failure(); failure != nil {
		return fmt.Errorf("the result could not be written: %w", failure)
	}
	return err
}
