package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

// openStore opens the project's store, and creates it if need be. It is closed when the command ends.
func (a *app) openStore(ctx context.Context) (toolgate.Store, error) {
	location := config.StoreLocation(a.configFile())
	if dir := filepath.Dir(location); location == config.DefaultStore(a.configFile()) && !exists(dir) {
		// Transcripts are private, so the folder keeps itself out of version control.
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o600)); err != nil {
			return nil, fmt.Errorf("the store cannot be created (TOOLGATE_STORE names another place): %w", err)
		}
	}
	opened, err := store.Open(ctx, location)
	if err != nil {
		return nil, err
	}
	a.onExit(opened.Close)
	return opened, nil
}

// existingStore is openStore for a command that starts no run. If there is no store it creates
// none, and returns an empty one.
func (a *app) existingStore(ctx context.Context) (toolgate.Store, error) {
	if a.configPath != "" && !exists(a.configPath) {
		return nil, usagef("the config %s does not exist", a.configPath)
	}
	if location := config.StoreLocation(a.configFile()); !strings.Contains(location, "://") && !exists(location) {
		if location != config.DefaultStore(a.configFile()) { // not repeated, since it may hold a password
			a.stderr.line(dim("TOOLGATE_STORE names no file that exists, and is not a postgres:// URL."))
		}
		return toolgate.NewMemoryStore(), nil
	}
	return a.openStore(ctx)
}

// loadRun returns the state of a run, and its store.
func (a *app) loadRun(ctx context.Context, run string) (toolgate.Store, *journal.State, error) {
	store, err := a.existingStore(ctx)
	if err != nil {
		return nil, nil, err
	}
	owner, err := ownerOf(ctx, store, run)
	if err != nil {
		return nil, nil, err
	}
	state, err := journal.Load(ctx, store.Journal(), run, owner)
	if errors.Is(err, journal.ErrNotFound) {
		err = fmt.Errorf("%w: %q; to list them: %s", journal.ErrNotFound, run, a.commandLine("runs"))
	}
	return store, state, err
}

// ownerOf finds whose run this is. Whoever can open the store may act on all of its runs.
func ownerOf(ctx context.Context, store toolgate.Store, run string) (string, error) {
	found, err := store.Journal().List(ctx, journal.Filter{Run: run, Limit: 1})
	if len(found) == 0 {
		return "", err
	}
	return found[0].Owner, nil
}

// busyPatience outlasts the time for which a store takes a process that was just killed to be alive.
const busyPatience = 2500 * time.Millisecond

// whenFree calls take, and again for a few seconds while it finds its run busy.
func (a *app) whenFree(ctx context.Context, take func() error) error {
	err := take()
	if errors.Is(err, journal.ErrBusy) {
		a.stderr.line(dim("Another process has this run; waiting to see whether it is still alive."))
	}
	for began := time.Now(); errors.Is(err, journal.ErrBusy) && time.Since(began) < busyPatience; {
		if err = retry.Sleep(ctx, 250*time.Millisecond); err == nil {
			err = take()
		}
	}
	return err
}

// completeRun completes a first argument with the ids of the newest runs.
func (a *app) completeRun(filter journal.Filter) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		if source, err := a.openRuns(cmd.Context()); err == nil && len(args) == 0 {
			filter.Limit = 50
			runs, _ := source.List(cmd.Context(), filter)
			for _, run := range runs {
				ids = append(ids, cobra.CompletionWithDesc(run.Run, excerpt(run.Prompt, 60)))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}
