package store

import (
	"context"
	"crypto/rand"
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

// How a lease ends when its process does. The numbers are part of the store's format, since
// processes judge each other by them.
const (
	beatEvery = time.Second
	lateAfter = 3 * beatEvery / 2 // a driver this silent has missed a beat
	minWatch  = 5 * beatEvery / 2 // two chances to beat, for a driver that a stall held up
	deadAfter = 5 * time.Second
	longDead  = time.Minute // no need to watch it first
)

// A driver is this Store as others see it: one heartbeat, for all the runs that it has leased.
// It beats only while there are any.
type driver struct {
	db     *database
	id     string
	ctx    context.Context
	cancel context.CancelFunc
	beats  sync.WaitGroup
	swept  atomic.Bool

	mu      sync.Mutex
	epoch   int64
	leases  int
	unfreed map[claim]bool // leases that have ended, though the database may not have heard
	beating bool
}

// A claim names one lease.
type claim struct {
	run   string
	epoch int64
}

func newDriver(db *database) *driver {
	d := &driver{db: db, id: rand.Text(), unfreed: map[claim]bool{}}
	d.ctx, d.cancel = context.WithCancel(context.Background())
	return d
}

// epochAfter never gives the same epoch twice, so that freeing a lease whose transaction failed
// cannot end a later one.
func (d *driver) epochAfter(last int64) int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.epoch = max(d.epoch, last) + 1
	return d.epoch
}

// add counts a lease that was taken.
func (d *driver) add() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leases++
	d.keepBeating()
}

func (d *driver) remove() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.leases--
}

// freeLater has the heartbeat end a lease, which it would otherwise keep alive.
func (d *driver) freeLater(c claim) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unfreed[c] = true
	d.keepBeating()
}

func (d *driver) hasDropped(c claim) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.unfreed[c]
}

// keepBeating needs d.mu.
func (d *driver) keepBeating() {
	if !d.beating && d.ctx.Err() == nil {
		d.beating = true
		d.beats.Go(func() {
			for sleep(d.ctx, beatEvery) == nil && d.beat() {
			}
		})
	}
}

// beat reports whether there is reason to go on. If it fails, so will the runs' own writes,
// which have someone to tell.
func (d *driver) beat() bool {
	d.mu.Lock()
	unfreed := maps.Clone(d.unfreed)
	needed := d.leases+len(unfreed) > 0
	d.beating = needed
	d.mu.Unlock()
	if !needed {
		return false
	}
	// A short wait, so that one stuck connection leaves time to try another.
	err := d.db.submit(d.ctx, work{do: d.announce, patience: 2 * beatEvery, urgent: true})
	for c := range unfreed {
		if err != nil {
			break
		}
		if err = d.db.submit(d.ctx, work{do: func(t *tx) error { return d.free(t, c) }, patience: beatEvery}); err == nil {
			d.mu.Lock()
			delete(d.unfreed, c)
			d.mu.Unlock()
		}
	}
	return true
}

func (d *driver) announce(t *tx) error {
	return t.exec(`INSERT INTO toolgate_drivers VALUES (?, {now}) ON CONFLICT (id) DO UPDATE SET beat = excluded.beat`, d.id)
}

// arrive is a beat that comes with a new lease. The first also clears away those who have gone.
func (d *driver) arrive(t *tx) error {
	if err := d.announce(t); err != nil || d.swept.Swap(true) {
		return err
	}
	return t.exec(`DELETE FROM toolgate_drivers WHERE id IN (SELECT id FROM toolgate_drivers WHERE beat < {now} - ? {skip})`, longDead.Milliseconds())
}

func (d *driver) free(t *tx, c claim) error {
	err := t.exec(`UPDATE toolgate_runs SET driver = '' WHERE id = ? AND epoch = ? AND driver = ? AND records > 0`, c.run, c.epoch, d.id)
	if err != nil {
		return err
	}
	return t.exec(`DELETE FROM toolgate_runs WHERE id = ? AND epoch = ? AND driver = ? AND records = 0`, c.run, c.epoch, d.id)
}

// stop frees what is still leased. Otherwise it writes nothing: the row goes when it is long dead.
func (d *driver) stop() error {
	d.mu.Lock()
	d.cancel()
	leased := d.leases+len(d.unfreed) > 0
	d.mu.Unlock()
	d.beats.Wait()
	if !leased {
		return nil
	}
	return d.db.submit(context.Background(), work{patience: deadAfter, do: func(t *tx) error {
		return t.exec(`DELETE FROM toolgate_drivers WHERE id = ?`, d.id)
	}})
}
