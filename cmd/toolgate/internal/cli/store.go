package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/config"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/internal/timeline"
	"github.com/toolgate/toolgate/internal/webhook"
	"github.com/toolgate/toolgate/journal"
	"github.com/toolgate/toolgate/store"
)

// openStore returns the project's store, for a command that writes to it. It subscribes the config's
// webhooks, so that their events are queued even if no sender has run yet.
func (a *app) openStore(ctx context.Context) (*store.Store, error) {
	opened, err := a.connectStore(ctx)
	if cfg := a.loaded.Load(); err == nil && cfg != nil {
		err = webhook.Subscribe(ctx, opened, cfg.WebhookEndpoints())
	}
	return opened, err
}

// connectStore opens the store, once, and creates it if need be. It is closed when the command ends.
func (a *app) connectStore(ctx context.Context) (*store.Store, error) {
	if a.store != nil {
		return a.store, nil
	}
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
	a.store = opened
	a.onExit(opened.Close)
	return opened, nil
}

// existingStore is openStore for a command that starts no run. If there is no store it creates
// none, and returns an empty one.
func (a *app) existingStore(ctx context.Context) (toolgate.Store, error) {
	if err := a.checkConfigExists(); err != nil {
		return nil, err
	}
	if location := config.StoreLocation(a.configFile()); !strings.Contains(location, "://") && !exists(location) {
		if location != config.DefaultStore(a.configFile()) { // not repeated, since it may hold a password
			a.stderr.line(dim("TOOLGATE_STORE names no file that exists, and is not a postgres:// URL."))
		}
		return toolgate.NewMemoryStore(), nil
	}
	return a.connectStore(ctx)
}

// loadRun returns the state of a run, and its store. Whoever can open the store may act on all of its runs.
func (a *app) loadRun(ctx context.Context, run string) (toolgate.Store, *journal.State, error) {
	store, err := a.existingStore(ctx)
	if err != nil {
		return nil, nil, err
	}
	found, err := timeline.Find(ctx, store.Journal(), run)
	if err != nil {
		return nil, nil, a.withHowToList(err)
	}
	state, err := journal.Load(ctx, store.Journal(), run, found.Owner)
	return store, state, err
}

// withHowToList adds advice to the error for a run that is not there.
func (a *app) withHowToList(err error) error {
	if errors.Is(err, journal.ErrNotFound) {
		return fmt.Errorf("%w; to list them: %s", err, a.commandLine("runs"))
	}
	return err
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
