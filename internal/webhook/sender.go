package webhook

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/redact"
	"github.com/toolgate/toolgate/internal/retry"
	"github.com/toolgate/toolgate/store"
)

// Config is what a [Sender] goes by.
type Config struct {
	Endpoints []Endpoint
	Project   string // the id of the project whose events are sent; "" for every project's
	Policy    redact.Policy
	Dashboard string // the address that links lead to; "" for no links
}

// A Sender delivers events in the background. Any number may share a store.
type Sender struct {
	store *store.Store
	log   *slog.Logger

	mu     sync.Mutex
	stop   func() // ends the work of the present config
	closed bool
}

// NewSender returns a sender that is idle until it is configured. It must be closed.
func NewSender(s *store.Store, log *slog.Logger) *Sender {
	return &Sender{store: s, log: log, stop: func() {}}
}

// Configure subscribes the config's endpoints, and delivers to them in place of any earlier ones.
// After an error the earlier config still applies.
func (s *Sender) Configure(ctx context.Context, config Config) error {
	if err := Subscribe(ctx, s.store, config.Endpoints); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil
	}
	s.stop()
	working, cancel := context.WithCancel(context.Background())
	var workers sync.WaitGroup
	workers.Go(func() { s.keepUp(working, config.Endpoints) })
	for _, endpoint := range config.Endpoints { // each on its own, so that a dead one holds up no other
		c := newCourier(s.store, &config, endpoint, s.log)
		workers.Go(func() { c.run(working) })
	}
	s.stop = func() {
		cancel()
		workers.Wait()
	}
	return nil
}

// keepUp renews the subscriptions and removes what has lapsed. It is needed with no endpoints too,
// after the last has left the config.
func (s *Sender) keepUp(ctx context.Context, endpoints []Endpoint) {
	for {
		err := sweep(ctx, s.store, s.log)
		if err == nil {
			err = Subscribe(ctx, s.store, endpoints)
		}
		if err != nil && ctx.Err() == nil {
			s.log.Warn("the queue of webhooks could not be kept up", "error", err.Error())
		}
		if retry.Sleep(ctx, time.Hour) != nil {
			return
		}
	}
}

// Close stops delivering. What is left stays in the store, for the next sender.
func (s *Sender) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.stop()
	return nil
}
