package spend

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	holdTTL       = 30 * time.Second // how long a dead process's holds stay open
	renewEvery    = holdTTL / 6
	ledgerTimeout = 20 * time.Second
	settleRetries = 120 // one with each renewal
)

// A Meter prices calls and records them in a ledger. It is safe for concurrent use, and does
// nothing in the background unless it has a hold open.
type Meter struct {
	ledger Ledger
	local  bool // the ledger dies with the process and cannot fail, so holds need no upkeep
	prices Prices
	fault  error

	id     [8]byte
	serial atomic.Uint32
	queues queues

	mu       sync.Mutex
	live     map[string]struct{}
	unsaved  []settlement
	renewing bool
}

// A settlement is an outcome on its way to the ledger.
type settlement struct {
	outcome []Row
	run     *run
	tries   int
	begun   func(context.Context) ([]Alert, error) // set if the ledger has it already
}

func (s settlement) finish(ctx context.Context, ledger Ledger) ([]Alert, error) {
	if s.begun != nil {
		return s.begun(ctx)
	}
	return ledger.Settle(ctx, s.outcome)
}

// NewMeter returns a meter that records in ledger, or in memory if that is nil.
func NewMeter(ledger Ledger, prices Prices) *Meter {
	if ledger == nil {
		ledger = NewMemoryLedger()
	}
	m := &Meter{ledger: ledger, prices: prices, fault: prices.Validate(), live: map[string]struct{}{}}
	_, m.local = ledger.(*MemoryLedger)
	rand.Read(m.id[:])
	return m
}

// Ledger returns the meter's ledger, for queries.
func (m *Meter) Ledger() Ledger { return m.ledger }

// Prices returns the prices that the meter was given.
func (m *Meter) Prices() Prices { return m.prices }

// Balance returns what a named budget has spent and holds now, beside the given caps.
func (m *Meter) Balance(ctx context.Context, budget Budget) (Balance, error) {
	if err := m.expire(ctx); err != nil {
		return Balance{}, err
	}
	found, err := Balances(ctx, m.ledger, []Budget{budget})
	if err != nil {
		return Balance{}, fmt.Errorf("reading the ledger: %w", err)
	}
	return found[0], nil
}

// newID returns an id that sorts by time, which keeps a database's index compact.
func (m *Meter) newID(now time.Time) string {
	id := binary.BigEndian.AppendUint64(make([]byte, 0, 20), uint64(now.UnixMilli()))
	id = append(id, m.id[:]...)
	id = binary.BigEndian.AppendUint32(id, m.serial.Add(1))
	return hex.EncodeToString(id[2:]) // the time needs only six bytes
}

// detach lets a write finish after a cancel, so that its outcome is known.
func detach(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), ledgerTimeout)
}

func (m *Meter) hold(ctx context.Context, claim *Claim, r *run) error {
	if m.local {
		return m.ledger.Hold(ctx, *claim)
	}
	ctx, cancel := detach(ctx)
	defer cancel()
	claim.TTL = holdTTL
	err := m.ledger.Hold(ctx, *claim)
	if errors.Is(err, ErrBudget) || errors.Is(err, ErrLeaseLost) {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.keepRenewing()
	if err != nil {
		// The hold may have been committed all the same.
		unsent := Row{ID: claim.Row.ID, State: Settled, Model: claim.Row.Model, Tool: claim.Row.Tool}
		m.retryLater(settlement{outcome: []Row{unsent}, run: r})
		return fmt.Errorf("the call was not made, because the ledger could not record it: %w", err)
	}
	m.live[claim.Row.ID] = struct{}{}
	return nil
}

func (m *Meter) settle(ctx context.Context, s settlement) error {
	if !m.local {
		var cancel context.CancelFunc
		ctx, cancel = detach(ctx)
		defer cancel()
	}
	alerts, err := s.finish(ctx, m.ledger)
	if !m.local {
		m.mu.Lock()
		delete(m.live, s.outcome[0].ID)
		if err != nil {
			m.retryLater(s)
		}
		m.mu.Unlock()
	}
	m.queues.wake(s.run, s.outcome[0].Budgets)
	if err != nil {
		return fmt.Errorf("the ledger could not record a call's cost, so its hold still counts: %w", err)
	}
	s.run.alert(alerts)
	return nil
}

// retryLater needs m.mu. An outcome that it gives up on is left to expire into an upper bound.
func (m *Meter) retryLater(s settlement) {
	const most = 10_000
	s.tries, s.begun = s.tries+1, nil
	if s.tries <= settleRetries && len(m.unsaved) < most {
		m.unsaved = append(m.unsaved, s)
		m.keepRenewing()
	}
}

// keepRenewing needs m.mu.
func (m *Meter) keepRenewing() {
	if !m.renewing {
		m.renewing = true
		time.AfterFunc(renewEvery, m.upkeep)
	}
}

// upkeep keeps this process's holds alive, and saves the outcomes that the ledger failed to take.
func (m *Meter) upkeep() {
	m.mu.Lock()
	unsaved, busy := m.unsaved, len(m.live) > 0
	m.unsaved = nil
	m.mu.Unlock()

	ctx := context.Background()
	if busy {
		if err := m.expire(ctx); err != nil {
			slog.Warn("toolgate: holds were not renewed", "error", err)
		}
	}
	began := time.Now()
	for len(unsaved) > 0 && time.Since(began) < renewEvery {
		err := m.settle(ctx, unsaved[0])
		unsaved = unsaved[1:]
		if err != nil {
			break
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.renewing = false
	for _, s := range unsaved {
		m.retryLater(s)
	}
	if len(m.live)+len(m.unsaved) > 0 {
		m.keepRenewing()
	}
}

// expire turns the holds of dead processes into upper bounds, having renewed this one's.
func (m *Meter) expire(ctx context.Context) error {
	if m.local {
		return nil
	}
	m.mu.Lock()
	ids := slices.Collect(maps.Keys(m.live))
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, ledgerTimeout)
	defer cancel()
	if err := m.ledger.Renew(ctx, ids, holdTTL); err != nil {
		return fmt.Errorf("updating the ledger's holds: %w", err)
	}
	return nil
}
