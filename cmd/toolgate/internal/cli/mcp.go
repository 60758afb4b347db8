package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/mcpserver"
)

const mcpTokenVariable = "TOOLGATE_MCP_TOKEN"

func (a *app) mcpCommand() *cobra.Command {
	var run, listen string
	var pairs, origins []string
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve the tools over MCP, through the gate",
		Long: `Serve the config's tools over MCP, so that any MCP host gains their contracts, guards,
budgets and journal. It speaks over stdio, or with --listen over streamable HTTP. The
instructions, resources and prompts of the config's own MCP servers are passed on.

One connection is one run. A run that is named, with --run or over HTTP with a Toolgate-Run
header, keeps its history across connections. A call that needs approval is put to the host's
user, or refused if the host cannot ask.

Over HTTP every request needs the bearer token in ` + mcpTokenVariable + `. If that is not set,
a new one is printed at the start. A key from "toolgate keys create" is accepted too.

Runs are kept apart by owner, and over HTTP a named run is stored as OWNER:NAME. The token's owner
is mcp, and a key's is key:NAME. Each result's _meta has toolgate/run and toolgate/status. A process
holds a named run until 10 seconds after its last call, and meanwhile another's calls are turned
away. On SIGTERM or Ctrl-C, the writes in progress are answered before the server stops.`,
		Example: `  claude mcp add shop -- toolgate mcp -c /path/to/toolgate.yaml
  toolgate mcp --run ticket-88 --context customer=c-17
  toolgate mcp --listen 127.0.0.1:8788`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			if run != "" {
				if err := mcpserver.CheckRunName(run); err != nil {
					return usagef("--run: %v", err)
				}
			}
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			server, err := a.newMCPServer(ctx, cfg, run, pairs)
			if err != nil {
				return err
			}
			if listen != "" {
				return a.listenMCP(ctx, cfg, server, listen, origins, pairs)
			}
			// Otherwise an answer to a host that has gone would end the process, during its other writes.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			// Not through the screen, which would alter the protocol's bytes.
			err = server.Serve(ctx, os.Stdin, os.Stdout, run)
			if ctx.Err() != nil {
				return nil
			}
			return err
		},
	}
	cmd.Flags().StringVar(&run, "run", "", "make the calls part of the run with this `ID`, new or not")
	cmd.RegisterFlagCompletionFunc("run", a.completeRun(journal.Filter{}))
	cmd.Flags().StringVar(&listen, "listen", "", "serve HTTP on this `ADDRESS`, such as 127.0.0.1:8788")
	cmd.Flags().StringArrayVar(&origins, "origin", nil, "accept HTTP requests that carry this `ORIGIN`")
	contextFlag(cmd, &pairs)
	cmd.MarkFlagsMutuallyExclusive("run", "listen")
	cmd.AddCommand(a.mcpChangesCommand())
	return cmd
}

func (a *app) newMCPServer(ctx context.Context, cfg *config.Config, run string, pairs []string) (*mcpserver.Server, error) {
	options, err := a.callOptions(ctx, cfg, run, pairs)
	if err != nil {
		return nil, err
	}
	if run != "" && len(pairs) == 0 {
		// The server recognises a repeated write by its context, so it is told the recorded one.
		_, state, err := a.loadRun(ctx, run)
		if err == nil {
			options = append(options, toolgate.WithContext(state.Start.Context))
		}
	}
	tools, err := a.openTools(ctx, cfg)
	if err != nil {
		return nil, err
	}
	store, err := a.openStore(ctx)
	if err != nil {
		return nil, err
	}
	server, err := mcpserver.New(mcpserver.Config{Tools: tools.Tools, Upstreams: tools.Servers(), Store: store, Version: version(),
		Options: append(options, toolgate.WithBudgets(cfg.Budgets()...), toolgate.WithObserver(a.observe(cfg)))})
	if err != nil {
		_, located := tools.NewGate() // the same faults, with their places in the config
		return nil, cmp.Or(located, err)
	}
	a.onExit(server.Close)
	tools.FollowServers(server.SetTools, func(faults config.Faults) { a.showFaults(warning, faults) })
	return server, nil
}

func (a *app) listenMCP(ctx context.Context, cfg *config.Config, server *mcpserver.Server, address string, origins, pairs []string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	token := strings.TrimSpace(os.Getenv(mcpTokenVariable))
	if token == "" {
		token = rand.Text()
		a.stderr.line(dim("token: "), plain(token))
	}
	authenticate, err := a.tokenOrKey(ctx, cfg, token, pairs)
	if err != nil {
		return err
	}
	a.stdout.line(plain("listening on http://" + listener.Addr().String() + "/mcp"))
	web := &http.Server{Handler: server.Handler(authenticate, origins...), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	err = server.Close() // first, so that a write in progress can still be answered
	grace, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	web.Shutdown(grace) // whoever is still connected is cut off as the process ends
	return err
}
