package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate/gateway"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/heapfloor"
	"github.com/toolgate/toolgate/internal/webhook"
)

type serveFlags struct {
	listen, certFile, keyFile string
	contracts, context        []string
	mode                      choice
	noModel                   bool
	drain                     time.Duration
}

func (a *app) serveCommand() *cobra.Command {
	flags := serveFlags{mode: choice{among: config.Modes}}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Give any program valid tool calls and a hard budget, through one base URL",
		Long: `Serve Claude's Messages API, and OpenAI's Chat Completions and Responses APIs, behind the
gate and the meter.

A program changes its base URL, and uses a key from "toolgate keys create". It then sees only
tool calls that pass their schemas and the contracts, and cannot spend past its budgets.
A call that needs approval waits until it is decided with "toolgate approve" or in "toolgate ui".
A program with a model of its own uses the calls API, to ask about each call and report its result.

  POST /v1/messages, /v1/messages/count_tokens   Claude's Messages API
  POST /v1/chat/completions, /v1/responses       OpenAI's APIs, answered by Claude
  GET  /v1/models                                the models that the key may use
  POST /v1/calls, /v1/calls/results              the calls API
  POST /v1/hook                                  Claude Code's hook
  GET  /healthz, /readyz                         need no key; /readyz fails if the store does not answer
  GET  /metrics                                  Prometheus text; needs a key unless on loopback

SIGHUP reloads the config and the contracts. SIGTERM lets requests finish, then exits.
Logs are JSON, on stderr.`,
		Example: `  toolgate keys create shop --budget 20
  toolgate serve --contracts refunds.ape`,
		Args: takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return a.serve(cmd.Context(), flags) },
	}
	cmd.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:8787", "the `ADDRESS` to listen on; any but loopback needs TOOLGATE_STORE")
	cmd.Flags().StringArrayVar(&flags.contracts, "contracts", nil, "an APE `FILE` of contracts, beside the config's; repeatable")
	contextFlag(cmd, &flags.context)
	flags.mode.register(cmd, "mode", "observe records verdicts and changes nothing (default: the config's, or enforce)")
	cmd.Flags().BoolVar(&flags.noModel, "no-model", false, "serve only the calls API and the hook, which need no key for Claude")
	cmd.Flags().StringVar(&flags.certFile, "tls-cert", "", "serve HTTPS with the certificate in this PEM `FILE`")
	cmd.Flags().StringVar(&flags.keyFile, "tls-key", "", "the PEM `FILE` of the certificate's key")
	cmd.Flags().DurationVar(&flags.drain, "drain", 2*time.Minute, "the `TIME` that requests have to finish after SIGTERM")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

// gatewayConfig also returns the config that the settings come from.
func (a *app) gatewayConfig(flags serveFlags) (gateway.Config, *config.Config, error) {
	cfg, err := a.optionalConfig()
	if err == nil && len(flags.contracts) > 0 {
		err = cfg.AddContracts(flags.contracts...)
	}
	if err != nil {
		return gateway.Config{}, nil, err
	}
	cfg.Gateway.Mode = cmp.Or(config.Mode(flags.mode.value), cfg.Gateway.Mode)
	settings, err := cfg.GatewayConfig(flags.context...)
	if err != nil {
		return gateway.Config{}, nil, err
	}
	settings.Observer, settings.NoModel = a.observe(cfg), flags.noModel
	return settings, cfg, nil
}

func (a *app) serve(ctx context.Context, flags serveFlags) error {
	reloads := make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	settings, cfg, err := a.gatewayConfig(flags)
	if err != nil {
		return err
	}
	settings.APIKey, settings.BaseURL = os.Getenv("ANTHROPIC_API_KEY"), os.Getenv("ANTHROPIC_BASE_URL")
	if settings.APIKey == "" && len(settings.Upstreams) == 0 && !flags.noModel {
		return usagef("set ANTHROPIC_API_KEY to the key that the gateway is to use with Claude, or list upstreams in the config; for the calls API and the hook alone, add --no-model")
	}
	address, err := net.ResolveTCPAddr("tcp", flags.listen)
	if err != nil {
		return usagef("--listen: %v; write it like 127.0.0.1:8787", err)
	}
	if settings.OpenMetrics = address.IP.IsLoopback(); !settings.OpenMetrics && os.Getenv("TOOLGATE_STORE") == "" {
		return usagef("to listen on %s, set TOOLGATE_STORE to a postgres:// URL or to a file that lasts, so that budgets do not vanish with a container", flags.listen)
	}
	settings.Logger = slog.New(slog.NewJSONHandler(a.stderr, nil))
	slog.SetDefault(settings.Logger)
	server, err := newServer(flags, settings)
	if err != nil {
		return err
	}
	if settings.Store, err = a.openStore(ctx); err != nil {
		return err
	}
	heapfloor.Raise()
	g, err := gateway.New(settings)
	if err != nil {
		return usagef("%v", err)
	}
	a.onExit(g.Close)
	sender, err := a.sendWebhooks(ctx, cfg)
	if err != nil {
		return err
	}
	server.Handler = g
	stopped, err := a.listen(server, address)
	if err != nil {
		return err
	}
	if keys, err := settings.Store.Keys().List(ctx); err == nil && len(keys) == 0 {
		slog.Warn("there are no keys yet; make one with: " + a.commandLine("keys", "create", "NAME", "--budget", "10"))
	}
	for hadFile := !cfg.IsBlank(); ; {
		select {
		case err := <-stopped:
			server.Close()
			return err
		case <-reloads:
			hadFile = a.reload(ctx, g, sender, flags, settings.OpenMetrics, hadFile)
		case <-ctx.Done():
			return drain(g, server, flags.drain)
		}
	}
}

func newServer(flags serveFlags, settings gateway.Config) (*http.Server, error) {
	server := &http.Server{
		ReadHeaderTimeout: cmp.Or(settings.ClientTimeout, gateway.DefaultClientTimeout), IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(settings.Logger.Handler(), slog.LevelWarn),
	}
	var err error
	server.TLSConfig, err = loadTLS(flags.certFile, flags.keyFile)
	return server, err
}

// listen starts the server, and says where once connections are taken.
func (a *app) listen(server *http.Server, address *net.TCPAddr) (stopped <-chan error, _ error) {
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	scheme, serve := "http", server.Serve
	if server.TLSConfig != nil {
		scheme, serve = "https", func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	done := make(chan error, 1)
	go func() { done <- serve(listener) }()
	a.stdout.line(plain(fmt.Sprintf("listening on %s://%s", scheme, listener.Addr())))
	return done, nil
}

// reload applies the files as they are now, and reports whether a config file is then in force. One
// that has gone, or is empty, is more likely being replaced than meant to lift every rule and cap.
func (a *app) reload(ctx context.Context, g *gateway.Gateway, sender *webhook.Sender, flags serveFlags, openMetrics, hadFile bool) (hasFile bool) {
	settings, cfg, err := a.gatewayConfig(flags)
	if err == nil && hadFile && cfg.IsBlank() {
		err = fmt.Errorf("%s is missing or empty", a.configFile())
	}
	var webhooks webhook.Config
	if err == nil {
		webhooks, err = cfg.WebhookConfig()
	}
	if err == nil {
		settings.OpenMetrics = openMetrics
		err = g.Reload(settings)
	}
	if err != nil {
		slog.Error("nothing was reloaded, and the old contracts and settings still apply", "error", err.Error())
		return hadFile
	}
	if err := sender.Configure(ctx, webhooks); err != nil {
		slog.Error("the old webhooks still apply", "error", err.Error())
	}
	slog.Info("the contracts were reloaded, with the config", "contracts", len(settings.Policy.Contracts.Tasks()), "observe", settings.Policy.Observe)
	return !cfg.IsBlank()
}

// drain cuts off the requests that outlast its patience. They are charged all the same.
func drain(g *gateway.Gateway, server *http.Server, patience time.Duration) error {
	g.Drain()
	slog.Info("draining")
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	err := server.Shutdown(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		slog.Warn("the requests that were still open were cut off", "after", patience.String())
		return server.Close()
	}
	return err
}
