package store

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/spend"
)

// A stored balance is a base, in JSON, and the [spend.Drift] since, in columns that SQL can add to.
// The base is rewritten only when more than the amounts changes, as with a new day or an alert.
// A group on PostgreSQL does not lock its balances to read them: see [spend.Guess].

// A storedBalance is a row of toolgate_balances.
type storedBalance struct {
	encoded []byte // nil if there is no row
	base    spend.Balance
	drift   spend.Drift
}

func (s *storedBalance) balance() spend.Balance { return s.base.Plus(s.drift) }

// A balanceSource says where a transaction gets its balances. A group that finds its guess wrong goes on to the one before.
type balanceSource int

const (
	underLock    balanceSource = iota
	readAfresh                 // with no lock
	asRemembered               // or read afresh, if this process has not used them lately
)

// balances are those that a transaction uses.
type balances struct {
	source   balanceSource
	byName   map[string]*workingBalance
	postings []posting
}

type workingBalance struct {
	*spend.Guess
	stored storedBalance // until it is written, as it was read
	ofRun  bool          // it keeps the cap of a gateway's run, and goes with the run
	unread bool          // it was taken to be blank, and may have no row; see [tx.assumeBlank]
}

// blank returns a balance with nothing spent or held. A new row has it as its base, so any process can guess that.
func blank(budget spend.Budget, now time.Time) spend.Balance {
	return spend.Balance{Budget: budget}.At(now)
}

// assumeBlank spares a claim the read of a run's balance that this process has not used. The run is
// either new, or began today on another instance. In both cases the claim only adds to a blank base.
func (t *tx) assumeBlank(claim *spend.Claim) error {
	for i, name := range claim.Row.Budgets {
		if t.balances.source != asRemembered || !isBudgetOfRun(name, claim.Row.Run) || t.balances.byName[name] != nil {
			continue
		}
		if _, isRemembered := t.db.balances.Get(name); isRemembered {
			continue
		}
		base := blank(claim.Budgets[i], claim.Row.Time)
		encoded, err := json.Marshal(&base)
		if err != nil {
			return err
		}
		t.balances.add(name, storedBalance{encoded: encoded, base: base}).unread = true
	}
	return nil
}

func (all *balances) add(name string, stored storedBalance) *workingBalance {
	if all.byName == nil {
		all.byName = map[string]*workingBalance{}
	}
	stored.base.Budget.Name = name
	all.byName[name] = &workingBalance{Guess: spend.NewGuess(stored.balance()), stored: stored}
	return all.byName[name]
}

// A posting applies a rule of package spend to the balances of a row's budgets.
type posting struct {
	row   *spend.Row
	job   *job
	apply func([]*spend.Guess) error
}

// post calls apply. On PostgreSQL that waits for the end of the transaction, when all its balances can be
// had at once. In SQLite any work may come next in the group, and must see the rows that apply writes.
func (t *tx) post(row *spend.Row, apply func([]*spend.Guess) error) error {
	t.balances.postings = append(t.balances.postings, posting{row, t.job, apply})
	if t.db.hasOneWriter() {
		return t.applyPostings()
	}
	return nil
}

func (t *tx) applyPostings() error {
	postings := t.balances.postings
	t.balances.postings = nil
	var names []string
	for _, p := range postings {
		names = append(names, p.row.Budgets...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return t.balances.byName[name] != nil })
	slices.Sort(names)
	if err := t.loadBalances(slices.Compact(names)); err != nil {
		return err
	}
	current := t.job
	for _, p := range postings {
		guesses := make([]*spend.Guess, len(p.row.Budgets))
		for i, name := range p.row.Budgets {
			b := t.balances.byName[name]
			b.ofRun = b.ofRun || isBudgetOfRun(name, p.row.Run)
			guesses[i] = b.Guess
		}
		t.job = p.job
		if err := p.apply(guesses); err != nil {
			return err // and the job is the culprit
		}
	}
	t.job = current
	return nil
}

// loadBalances takes sorted names.
func (t *tx) loadBalances(names []string) error {
	if len(names) == 0 {
		return nil
	}
	found := make(map[string]storedBalance, len(names))
	unknown, from := names, &t.conn
	switch {
	case t.balances.source == asRemembered:
		unknown = slices.DeleteFunc(slices.Clone(names), func(name string) (known bool) {
			found[name], known = t.db.balances.Get(name)
			return known
		})
		fallthrough
	case t.balances.source == readAfresh:
		from = t.guesses.aside()
	case !t.db.hasOneWriter():
		for _, name := range names { // this locks a row whether or not it exists, and changes none that does
			err := t.exec(`INSERT INTO toolgate_balances (name) VALUES (?) ON CONFLICT (name) DO UPDATE SET name = excluded.name WHERE false`, name)
			if err != nil {
				return err
			}
		}
	}
	if err := t.db.readBalances(from, unknown, found); err != nil {
		return err
	}
	for _, name := range names {
		t.balances.add(name, found[name])
	}
	return nil
}

const balanceColumns = `name, base, spent, held, held_for_tools`

func (db *database) readBalances(c *conn, names []string, into map[string]storedBalance) error {
	switch len(names) {
	case 0:
		return nil
	case 1:
		return db.selectBalances(c, into, `toolgate_balances WHERE name = ?`, names[0])
	}
	return db.selectBalances(c, into, db.elements()+` CROSS JOIN toolgate_balances WHERE name = a.value`, jsonList(names))
}

func (db *database) selectBalances(c *conn, into map[string]storedBalance, from string, args ...any) error {
	var row balanceRow
	return c.each(`SELECT `+balanceColumns+` FROM `+from, args, row.into(), func() (err error) {
		if row.encoded != nil { // otherwise the row was made to be locked
			into[row.name], err = db.decodeBalance(&row)
		}
		return err
	})
}

// A balanceRow has the values of balanceColumns.
type balanceRow struct {
	name                      string
	encoded                   []byte
	spent, held, heldForTools int64
}

func (r *balanceRow) into() []any {
	return []any{&r.name, &r.encoded, &r.spent, &r.held, &r.heldForTools}
}

func (db *database) decodeBalance(row *balanceRow) (storedBalance, error) {
	stored, _ := db.balances.Get(row.name) // decoding takes longer than reading
	if !bytes.Equal(stored.encoded, row.encoded) {
		stored = storedBalance{encoded: row.encoded}
		if err := json.Unmarshal(row.encoded, &stored.base); err != nil {
			return stored, damaged(fmt.Sprintf("the balance of %q", row.name), err)
		}
	}
	stored.drift = spend.Drift{Spent: spend.USD(row.spent), Held: spend.USD(row.held), HeldForTools: spend.USD(row.heldForTools)}
	return stored, nil
}

func (t *tx) writeBalances() error {
	for _, name := range slices.Sorted(maps.Keys(t.balances.byName)) {
		b := t.balances.byName[name]
		before := b.stored
		if err := b.restate(); err != nil {
			return err
		}
		write := t.writeGuessedBalance
		if t.balances.source == underLock {
			write = t.writeLockedBalance
		}
		if err := write(name, &before, b); err != nil {
			return err
		}
	}
	return nil
}

// restate brings b.stored up to date. It keeps the base if it can, since other processes' guesses rest on it.
func (b *workingBalance) restate() (err error) {
	if b.stored.encoded == nil {
		b.stored.base = blank(b.Budget, b.Date)
	}
	drift, isSameBase := b.DriftFrom(b.stored.base)
	if b.stored.drift = drift; !isSameBase {
		b.stored = storedBalance{base: b.Balance}
	}
	if b.stored.encoded == nil {
		b.stored.encoded, err = json.Marshal(&b.stored.base)
	}
	return err
}

const insertBalance = `INSERT INTO toolgate_balances AS b (` + balanceColumns + `, run_since) VALUES (?, ?, ?, ?, ?, {now} + ?) ON CONFLICT (name) DO `

func (b *workingBalance) insertArgs(name string) []any {
	return slices.Concat([]any{name, b.stored.encoded}, driftArgs(b.stored.drift), []any{sql.NullInt64{Valid: b.ofRun}})
}

func driftArgs(d spend.Drift) []any {
	return []any{int64(d.Spent), int64(d.Held), int64(d.HeldForTools)}
}

func (t *tx) writeLockedBalance(name string, before *storedBalance, b *workingBalance) error {
	switch {
	case !bytes.Equal(before.encoded, b.stored.encoded):
		return t.exec(insertBalance+`UPDATE SET base = excluded.base, spent = excluded.spent, held = excluded.held,
			held_for_tools = excluded.held_for_tools, run_since = coalesce(b.run_since, excluded.run_since)`, b.insertArgs(name)...)
	case before.drift != b.stored.drift:
		return t.exec(`UPDATE toolgate_balances SET spent = ?, held = ?, held_for_tools = ? WHERE name = ?`, append(driftArgs(b.stored.drift), name)...)
	}
	return nil
}

// writeGuessedBalance has the server undo the transaction unless the guess was near enough.
func (t *tx) writeGuessedBalance(name string, guess *storedBalance, b *workingBalance) (err error) {
	added, within, commutes := b.Change()
	switch {
	case b.unread && commutes:
		_, err = t.expectChange(insertBalance+`UPDATE SET spent = b.spent + excluded.spent, held = b.held + excluded.held,
			held_for_tools = b.held_for_tools + excluded.held_for_tools WHERE b.base = excluded.base AND b.spent <= ? AND b.spent + b.held <= ?`,
			append(b.insertArgs(name), int64(within.Spent), int64(within.SpentAndHeld))...)
	case b.unread, guess.encoded == nil:
		_, err = t.expectChange(insertBalance+`NOTHING`, b.insertArgs(name)...)
	case commutes:
		_, err = t.expectChange(`UPDATE toolgate_balances SET spent = spent + ?, held = held + ?, held_for_tools = held_for_tools + ?
			WHERE name = ? AND base = ? AND spent <= ? AND spent + held <= ?`, append(driftArgs(added), name, guess.encoded,
			int64(guess.drift.Spent+within.Spent), int64(guess.drift.Spent+guess.drift.Held+within.SpentAndHeld))...)
	default:
		_, err = t.expectChange(`UPDATE toolgate_balances SET base = ?, spent = ?, held = ?, held_for_tools = ?
			WHERE name = ? AND base = ? AND spent = ? AND held = ? AND held_for_tools = ?`,
			slices.Concat([]any{b.stored.encoded}, driftArgs(b.stored.drift), []any{name, guess.encoded}, driftArgs(guess.drift))...)
	}
	return err
}

// rememberedBalances bounds how many balances a process keeps a guess at.
const rememberedBalances = 20_000

func (t *tx) rememberBalances() {
	for name, b := range t.balances.byName {
		t.db.balances.Put(name, b.stored, 1)
	}
}

func (l ledger) Balances(ctx context.Context, names ...string) (found []spend.Balance, err error) {
	var stored map[string]storedBalance
	err = l.db.read(ctx, func(c *conn) error {
		stored = map[string]storedBalance{}
		if len(names) == 0 {
			return l.db.selectBalances(c, stored, `toolgate_balances`)
		}
		return l.db.readBalances(c, names, stored)
	})
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		row := stored[name]
		found = append(found, row.balance())
	}
	return found, nil
}
