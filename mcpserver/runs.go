package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/journal"
)

const (
	// linger is how long a run is held after its last call. Clients often vanish without a word,
	// so a run's lease cannot wait for its connection to end.
	linger = 10 * time.Second
	// patience is how long a call waits for a run that another process holds.
	patience = 2 * time.Second
)

type runName struct {
	Caller
	name string
}

// id keeps owners apart, so that two may choose the same name.
func (n runName) id() string {
	if n.Owner == "" {
		return n.name
	}
	return n.Owner + ":" + n.name
}

// CheckRunName reports what keeps a client from giving a run this name.
func CheckRunName(name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
	if name == "" || len(name) > 128 || strings.Trim(name, allowed) != "" {
		return errors.New("a run's name must be 1 to 128 of the characters a-z, A-Z, 0-9, _, . and -")
	}
	return nil
}

// runs are those that this process holds. Connections that name the same one share its session,
// and so its history and its order of calls.
type runs struct {
	gate    *toolgate.Gate
	store   toolgate.Store
	options []toolgate.RunOption

	mu     sync.Mutex
	open   map[string]*run
	closed bool
	calls  sync.WaitGroup
}

type run struct {
	users int         // calls in progress; guarded by runs.mu, as is rest
	rest  *time.Timer // frees the run if no call comes

	mu      sync.Mutex // held while the session opens or closes
	session *session
}

// use calls fn with the run's session. If fn fails, the next call that finds the run idle reads it afresh.
func (rs *runs) use(ctx context.Context, name runName, fn func(*session) error) error {
	id := name.id()
	r := rs.enter(id)
	if r == nil {
		return errors.New("the server is shutting down")
	}
	session, err := rs.sessionOf(ctx, r, name)
	if err == nil {
		err = fn(session)
	}
	rs.leave(id, r, err != nil)
	return err
}

func (rs *runs) enter(id string) *run {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.closed {
		return nil
	}
	r := rs.open[id]
	if r == nil {
		r = &run{}
		rs.open[id] = r
	}
	if r.rest != nil {
		r.rest.Stop()
	}
	r.users++
	rs.calls.Add(1)
	return r
}

func (rs *runs) leave(id string, r *run, failed bool) {
	defer rs.calls.Done()
	rs.mu.Lock()
	if r.users--; r.users == 0 && !failed {
		r.rest = time.AfterFunc(linger, func() { rs.freeIfIdle(id, r) })
	}
	rs.mu.Unlock()
	if failed {
		rs.freeIfIdle(id, r)
	}
}

func (rs *runs) sessionOf(ctx context.Context, r *run, name runName) (*session, error) {
	deadline := time.Now().Add(patience)
	options := slices.Concat(rs.options, name.Options, []toolgate.RunOption{toolgate.Owner(name.Owner), toolgate.Conversation(name.id())})
	for {
		s, err := r.start(func() (*session, error) { return rs.newSession(ctx, name, options) })
		if !errors.Is(err, journal.ErrBusy) {
			return s, err
		}
		if time.Now().After(deadline) || retry.Sleep(ctx, patience/20) != nil {
			return nil, fmt.Errorf("the run %q is in use by another process; try again in %v", name.name, linger)
		}
	}
}

func (rs *runs) newSession(ctx context.Context, name runName, options []toolgate.RunOption) (*session, error) {
	opened, err := rs.gate.Open(ctx, rs.store, options...)
	if err != nil {
		return nil, err
	}
	records, err := rs.store.Journal().Read(ctx, name.id(), name.Owner, 0)
	if err != nil && !errors.Is(err, journal.ErrNotFound) {
		return nil, errors.Join(fmt.Errorf("reading the run: %w", err), opened.Close(context.WithoutCancel(ctx)))
	}
	return &session{Session: opened, unheard: unheardIn(records)}, nil
}

func (r *run) start(open func() (*session, error)) (_ *session, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session == nil {
		r.session, err = open()
	}
	return r.session, err
}

func (rs *runs) freeIfIdle(id string, r *run) {
	if err := rs.free(id, r); err != nil {
		slog.Error("toolgate: closing a run", "run", id, "error", err)
	}
}

// free closes an idle run. It stays listed meanwhile, so that a new call waits and opens it again.
func (rs *runs) free(id string, r *run) (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	rs.mu.Lock()
	idle := r.users == 0
	rs.mu.Unlock()
	if idle && r.session != nil {
		err, r.session = r.session.Close(context.Background()), nil
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r.users == 0 && r.session == nil && rs.open[id] == r {
		delete(rs.open, id)
	}
	return err
}

func (rs *runs) close() error {
	rs.mu.Lock()
	rs.closed = true
	rs.mu.Unlock()
	rs.calls.Wait()
	rs.mu.Lock()
	open := maps.Clone(rs.open)
	rs.mu.Unlock()
	var errs []error
	for id, r := range open {
		errs = append(errs, rs.free(id, r))
	}
	return errors.Join(errs...)
}
