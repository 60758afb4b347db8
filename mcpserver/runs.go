package mcpserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
)

// A run is opened at its first call, and stays open until it has been idle for a while. Connections
// that name the same run share its session, and so its history and its order of calls. A session
// keeps the tools, context and budgets that it was opened with, so a call that brings others waits for the
// calls in progress and opens the run again.
//
// Take run.sessionLock before runs.mu, never after.

const (
	// idleTime is how long a run is held after its last call. Clients often vanish without a word,
	// so a run's lease cannot wait for its connection to end.
	idleTime = 10 * time.Second
	// busyWait is how long a call waits for a run that another process holds.
	busyWait = 2 * time.Second
	// pollInterval is the pause between tries to take a lease that another process holds.
	pollInterval = 100 * time.Millisecond
)

// runID keeps owners apart, so that two may choose the same name.
func runID(owner, name string) string {
	if owner == "" {
		return name
	}
	return owner + ":" + name
}

// CheckRunName reports what keeps a client from giving a run this name.
func CheckRunName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	if name == "" || len(name) > 128 || strings.Trim(name, allowed) != "" {
		return errors.New("a run's name must be 1 to 128 of the characters a-z, A-Z, 0-9, _, . and -")
	}
	return nil
}

// runs are those that this process holds.
type runs struct {
	served  *atomic.Pointer[servedTools]
	store   toolgate.Store
	options []toolgate.RunOption

	mu   sync.Mutex
	held map[string]*run
}

type run struct {
	runs     *runs
	id, name string

	// Guarded by runs.mu.
	users     int         // calls in progress, including those that wait for approval
	idleTimer *time.Timer // frees the run if no call comes

	sessionLock chan struct{} // guards the rest; a channel, so that a wait can be cancelled
	session     *toolgate.Session
	gate        *toolgate.Gate // that the session was opened with
	settings    string         // the session's context and budgets, as JSON
	inSession   sync.WaitGroup // those who are using the session
}

func (rs *runs) optionsFor(caller Caller, name string) []toolgate.RunOption {
	identity := []toolgate.RunOption{toolgate.Owner(caller.Owner), toolgate.Conversation(runID(caller.Owner, name))}
	return slices.Concat(rs.options, caller.Options, identity)
}

// with holds a run while fn runs. If fn fails, the next call that finds the run idle reads it afresh.
func (rs *runs) with(owner, name string, fn func(*run) error) error {
	id := runID(owner, name)
	rs.mu.Lock()
	r := rs.held[id]
	if r == nil {
		r = &run{runs: rs, id: id, name: name, sessionLock: make(chan struct{}, 1)}
		rs.held[id] = r
	}
	if r.idleTimer != nil {
		r.idleTimer.Stop()
	}
	r.users++
	rs.mu.Unlock()

	err := fn(r)

	rs.mu.Lock()
	r.users--
	idle := r.users == 0
	if idle && err == nil {
		r.idleTimer = time.AfterFunc(idleTime, r.freeOrLog)
	}
	rs.mu.Unlock()
	if idle && err != nil {
		r.freeOrLog()
	}
	return err
}

// use calls fn with a session that has the context and budgets of options.
func (r *run) use(ctx context.Context, options []toolgate.RunOption, fn func(*toolgate.Session) error) error {
	session, err := r.enterSession(ctx, options)
	if err != nil {
		return err
	}
	defer r.inSession.Done()
	return fn(session)
}

func (r *run) enterSession(ctx context.Context, options []toolgate.RunOption) (*toolgate.Session, error) {
	settings, err := json.Marshal(toolgate.StartOf(options...))
	if err != nil {
		return nil, fmt.Errorf("the run's context must be JSON: %w", err)
	}
	select {
	case r.sessionLock <- struct{}{}:
		defer func() { <-r.sessionLock }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	gate := r.runs.served.Load().gate
	if r.settings != string(settings) || r.gate != gate {
		err = r.closeSession()
	}
	if err == nil && r.session == nil {
		r.gate = gate
		r.session, err = r.openSession(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	r.settings = string(settings)
	r.inSession.Add(1)
	return r.session, nil
}

func (r *run) openSession(ctx context.Context, options []toolgate.RunOption) (*toolgate.Session, error) {
	deadline := time.Now().Add(busyWait)
	for {
		session, err := r.gate.Open(ctx, r.runs.store, options...)
		if !errors.Is(err, journal.ErrBusy) {
			return session, err
		}
		err = retry.Sleep(ctx, pollInterval)
		if err != nil || time.Now().After(deadline) {
			return nil, fmt.Errorf("the run %q is in use by another process; try again in %v", r.name, idleTime)
		}
	}
}

func (r *run) closeSession() error {
	if r.session == nil {
		return nil
	}
	r.inSession.Wait()
	session := r.session
	r.session = nil
	return session.Close(context.Background())
}

func (r *run) freeOrLog() {
	err := r.free()
	if err != nil {
		slog.Error("toolgate: closing a run", "run", r.id, "error", err)
	}
}

// free closes the run if it is idle. It stays listed meanwhile, so that a new call waits and opens it again.
func (r *run) free() (err error) {
	r.sessionLock <- struct{}{}
	defer func() { <-r.sessionLock }()
	rs := r.runs
	rs.mu.Lock()
	idle := r.users == 0
	rs.mu.Unlock()
	if idle {
		err = r.closeSession()
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r.users == 0 && r.session == nil && rs.held[r.id] == r {
		delete(rs.held, r.id)
	}
	return err
}

// close frees every run. No call may be in progress.
func (rs *runs) close() error {
	rs.mu.Lock()
	held := maps.Clone(rs.held)
	rs.mu.Unlock()
	var errs []error
	for _, r := range held {
		errs = append(errs, r.free())
	}
	return errors.Join(errs...)
}
