package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/durable"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/journal"
)

// dialTemporal connects as Temporal's own tools do. The client uses the project's task queue.
// The caller closes the connection.
func (a *app) dialTemporal(ctx context.Context, cfg *config.Config, project journal.Project, store toolgate.Store) (*durable.Client, error) {
	options, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, usagef("Temporal's settings cannot be used: %v", err)
	}
	options.Logger = log.NewStructuredLogger(slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, cmp.Or(ctx.Err(), fmt.Errorf("cannot reach Temporal at %s (TEMPORAL_ADDRESS names another server): %w",
			cmp.Or(options.HostPort, client.DefaultHostPort), err))
	}
	return &durable.Client{Temporal: temporal, Store: store, TaskQueue: cfg.TaskQueue(project)}, nil
}

func (a *app) workerCommand() *cobra.Command {
	options := durable.WorkerOptions()
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Advance the runs that were submitted to Temporal",
		Long: `Advance the runs that were submitted to Temporal, until interrupted.

Start any number, each with the same config, toolgate.id and TOOLGATE_STORE.
A worker advances only its own project's runs. Temporal is found through
TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY and TEMPORAL_TLS_*, or temporal.toml.
On Ctrl-C or SIGTERM it finishes the turns in progress, and leaves the runs to the others.`,
		Example:           `  toolgate worker --concurrency 16`,
		Args:              takes(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return a.work(cmd.Context(), options) },
	}
	slots := &options.MaxConcurrentActivityExecutionSize
	cmd.Flags().IntVar(slots, "concurrency", *slots, "advance at most `N` runs at once")
	return cmd
}

func (a *app) work(ctx context.Context, options worker.Options) error {
	if options.MaxConcurrentActivityExecutionSize < 1 {
		return usagef("--concurrency must be 1 or more")
	}
	cfg, err := a.loadConfig()
	if err != nil {
		return err
	}
	agent, _, err := a.newAgent(ctx, cfg, &runFlags{unattended: true})
	if err != nil {
		return err
	}
	project, err := a.project(cfg)
	if err != nil {
		return err
	}
	c, err := a.dialTemporal(ctx, cfg, project, agent.Store())
	if err != nil {
		return err
	}
	defer c.Temporal.Close()
	if _, err := a.sendWebhooks(ctx, cfg); err != nil {
		return err
	}
	w := worker.New(c.Temporal, c.TaskQueue, options)
	durable.Worker{Agents: map[string]*toolgate.Agent{"": agent}}.Register(w)
	a.stderr.line(plain(fmt.Sprintf("working on the task queue %q, with the store %v", c.TaskQueue, agent.Store())))
	interrupted := make(chan any)
	defer context.AfterFunc(ctx, func() { close(interrupted) })()
	return w.Run(interrupted)
}

func (a *app) wakeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "wake [RUN...]",
		Short: "Wake runs that are parked on Temporal, once a cap has room",
		Long: `Wake runs that are parked on Temporal. With no RUN, wake all that a budget has stopped:
do so when a new day or month has begun, or the workers have restarted with a higher cap.`,
		Example:           `  toolgate wake`,
		ValidArgsFunction: a.completeRun(journal.Filter{Stop: journal.StopBudget}),
		RunE:              func(cmd *cobra.Command, args []string) error { return a.wake(cmd.Context(), args) },
	}
}

func (a *app) wake(ctx context.Context, named []string) error {
	cfg, store, err := a.existingProject(ctx)
	if err != nil {
		return err
	}
	runs, err := runsToWake(ctx, store, named)
	if err != nil {
		return err
	}
	project, err := a.project(cfg)
	if err != nil {
		return err
	}
	c, err := a.dialTemporal(ctx, cfg, project, store)
	if err != nil {
		return err
	}
	defer c.Temporal.Close()
	woken := 0
	for _, run := range runs {
		err := c.Wake(ctx, run)
		if len(named) == 0 && errors.Is(err, durable.ErrNoWorkflow) {
			continue // the store also has local runs, and those of other projects
		}
		if err != nil {
			return err
		}
		woken++
	}
	a.stderr.line(plain("woke " + count(woken, "run")))
	return nil
}

func runsToWake(ctx context.Context, store toolgate.Store, named []string) (runs []durable.Run, _ error) {
	var filter journal.Filter
	if len(named) == 0 {
		filter.Stop = journal.StopBudget
	}
	for run, err := range selectRuns(ctx, store.Journal(), named, filter) {
		if err != nil {
			return nil, err
		}
		runs = append(runs, durable.Run{ID: run.Run, Owner: run.Owner})
	}
	return runs, nil
}

// wakeDecided wakes a run whose call was decided, and reports whether it is Temporal's. Deciding
// needs no config, so one that is absent or at fault is no error here.
func (a *app) wakeDecided(ctx context.Context, store toolgate.Store, run, owner string) (bool, error) {
	cfg, err := a.optionalConfig()
	if err != nil || !cfg.UsesTemporal() {
		return false, nil
	}
	err = a.wakeOnItsQueue(ctx, cfg, store, durable.Run{ID: run, Owner: owner})
	if err != nil && !errors.Is(err, durable.ErrNoWorkflow) && mayBeOnTemporal(ctx, store, run, owner) {
		return false, fmt.Errorf("the decision is recorded, but a run on Temporal may take up to an hour to find it: %w", err)
	}
	return err == nil, nil
}

// mayBeOnTemporal is for when Temporal does not answer. A run that was submitted there has paused, to wait for a worker.
func mayBeOnTemporal(ctx context.Context, store toolgate.Store, run, owner string) bool {
	records, err := store.Journal().Read(ctx, run, owner, 0)
	return err != nil || slices.ContainsFunc(records, func(r journal.Record) bool { return r.Stop != nil && r.Stop.Reason == journal.StopPaused })
}

// wakeOnItsQueue wakes a run of any project, since whoever decides a call need not have its config.
func (a *app) wakeOnItsQueue(ctx context.Context, cfg *config.Config, store toolgate.Store, run durable.Run) error {
	state, err := journal.Load(ctx, store.Journal(), run.ID, run.Owner)
	if err != nil {
		return err
	}
	project := state.Start.Project
	if project.ID == "" {
		project, err = cfg.StoredProject()
		if err != nil {
			return err
		}
	}
	c, err := a.dialTemporal(ctx, cfg, project, store)
	if err != nil {
		return err
	}
	defer c.Temporal.Close()
	return c.Wake(ctx, run)
}
