package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/cmd/toolgate/internal/dashboard"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
)

type uiFlags struct{ listen, certFile, keyFile string }

func (a *app) uiCommand() *cobra.Command {
	var flags uiFlags
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve a dashboard and an API for spend, runs, approvals and keys",
		Long: `Serve a dashboard and a JSON API for spend, runs, approvals and keys, and print the address.

On loopback with no users, the address holds a secret, new at each start: whoever has it is an admin.
Otherwise people sign in, with a token from "users create" or through the config's ui.oidc.
Once a run's waiting calls are decided, this process goes on with it, as "resume" would,
or wakes it if it is on Temporal.`,
		Example: "  toolgate ui\n  toolgate ui --listen 0.0.0.0:8765 --tls-cert cert.pem --tls-key key.pem",
		Args:    takes(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.serveUI(cmd.Context(), flags) },
	}
	cmd.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:0", "listen on this `ADDRESS`; port 0 takes any that is free")
	cmd.Flags().StringVar(&flags.certFile, "tls-cert", "", "serve HTTPS with this certificate `FILE`")
	cmd.Flags().StringVar(&flags.keyFile, "tls-key", "", "the `FILE` with the certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func (a *app) serveUI(ctx context.Context, flags uiFlags) error {
	watcher := &configWatcher{app: a}
	settings, err := watcher.settings()
	if err != nil {
		return err
	}
	c := dashboard.Config{Settings: watcher.settings, Operator: userName(), ClientSecret: os.Getenv("TOOLGATE_OIDC_CLIENT_SECRET")}
	if c.TLS, err = loadTLS(flags.certFile, flags.keyFile); err != nil {
		return err
	}
	if c.Store, err = a.openStore(ctx); err != nil { // created, so that runs that start later show
		return err
	}
	if err := a.sendWatchedWebhooks(ctx, watcher); err != nil {
		return err
	}
	if a.hasConfig() || len(a.apeFiles) > 0 {
		c.Resume = func(ctx context.Context, run, owner string) error {
			if woken, err := a.wakeDecided(ctx, c.Store, run, owner); woken || err != nil {
				return err
			}
			return a.resumeInBackground(ctx, run)
		}
	}
	server, err := dashboard.Listen(ctx, flags.listen, c)
	if errors.Is(err, dashboard.ErrAddress) {
		return &exitError{exitUsage, err}
	} else if err != nil {
		return err
	}
	if address, _ := url.Parse(server.URL); address != nil && address.Scheme == "http" && !config.IsLoopback(address.Hostname()) && !strings.HasPrefix(settings.URL, "https:") {
		a.warn("tokens will cross the network as plain text; give --tls-cert, or set ui.url to the https:// address of a proxy")
	}
	a.stdout.line(plain("listening on " + server.URL))
	return server.Serve(ctx)
}

// A configWatcher gives the dashboard the config as it is now. It loads the file again when its bytes have changed.
type configWatcher struct {
	app *app

	mu     sync.Mutex
	text   []byte
	latest *dashboard.Settings
	source *config.Config // of latest
}

func (w *configWatcher) settings() (*dashboard.Settings, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text, _ := os.ReadFile(w.app.configFile()) // loading reports the fault of a file that is needed
	if w.latest != nil && bytes.Equal(text, w.text) {
		return w.latest, nil
	}
	cfg, err := w.app.optionalConfig()
	if err != nil {
		return nil, err
	}
	// A config that has gone is more likely being replaced than meant to unmask everything.
	if w.latest != nil && !w.latest.NoConfig && cfg.IsBlank() {
		return nil, fmt.Errorf("%s is missing or empty", w.app.configFile())
	}
	w.text, w.latest = text, &dashboard.Settings{UI: cfg.UI, Policy: cfg.Policy(), Budgets: cfg.Budgets(),
		Policies: slices.Collect(maps.Keys(cfg.Policies)), NoConfig: cfg.IsBlank()}
	w.source = cfg
	return w.latest, nil
}

// config returns the latest config that could be loaded. The dashboard shows the faults of one that could not.
func (w *configWatcher) config() *config.Config {
	w.settings()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.source
}

// resumeInBackground is the resume command with nobody at the terminal. It reads the config afresh,
// so an approved call meets the contracts as they are now.
func (a *app) resumeInBackground(ctx context.Context, run string) error {
	background := &app{stdin: &input{reader: bufio.NewReader(strings.NewReader(""))}, stdout: a.stderr, stderr: a.stderr,
		configPath: a.configPath, apeFiles: a.apeFiles}
	if err := background.checkResumable(ctx, run); err != nil {
		return cmp.Or(err, background.close())
	}
	err := background.resume(ctx, &runFlags{}, []string{run})
	if stopped, ok := errors.AsType[*exitError](err); ok {
		err = stopped.cause // with none, the run's own record says how it ended
	}
	return cmp.Or(err, background.close())
}

// checkResumable leaves alone a run of some other program that shares the store. Under this
// config its approved call would be refused as unknown, and the wrong agent would carry on.
func (a *app) checkResumable(ctx context.Context, run string) error {
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	_, state, err := a.loadRun(ctx, run)
	if err != nil {
		return err
	}
	if state.Start.Project.ID == "" && len(state.Unfinished()) == 0 { // nothing shows whose it is
		return errors.New("no config started this run, so resume it from the program that did")
	}
	for _, slot := range state.Unfinished() {
		name := slot.Use.Name
		checker, _, err := cfg.Checker([]string{name})
		if err != nil {
			return err
		}
		if slices.ContainsFunc(checker.Check(toolgate.Call{Tool: name}, nil).Faults, func(f toolgate.Fault) bool { return f.Rule == journal.RuleUnknownTool }) {
			return fmt.Errorf("this config has no tool named %q; the decision is recorded, so resume the run from the program that started it", name)
		}
	}
	return nil
}
