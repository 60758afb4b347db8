package store

import (
	"cmp"
	"slices"
)

// A tx is a transaction, of one piece of work or of a group.
//
// On PostgreSQL a statement whose answer nobody needs is sent along with the next one whose answer
// somebody does, or with the commit. The work that every request does needs no answers: it says what
// it expects, and the server undoes the transaction if that was wrong. So a whole group is one round
// trip, and no lock waits for the network. Work that guessed wrong is done again alone, step by step.
//
// The rows that many changes touch are kept here, and written once, at the end. So that PostgreSQL
// does not deadlock, locks are taken in this order: a run, rows of the ledger, the rows of
// [tx.inOrder], and then balances by name.
type tx struct {
	conn
	db      *database
	guesses *pipeline // nil unless the transaction may guess
	job     *job      // whose statements these are; nil if they are everybody's

	filesLater bool // see ledger_filing.go

	ordered  []orderedStep
	balances balances
	spending spending
	calls    callSums

	confirmed    *definitions // the copy that is known to be up to date
	keys         groupKeys
	anchorTakers map[[2]string]*extension // by owner and anchor; see [extension.reserveAnchors]
}

func newTx(db *database, s statements) *tx { return &tx{conn: conn{s}, db: db} }

// expectChange is [conn.change] for a statement that nearly always affects a row. It has no RETURNING.
func (t *tx) expectChange(query string, args ...any) (bool, error) {
	if t.guesses == nil {
		return t.change(query, args...)
	}
	return true, t.exec(`WITH changed AS (`+query+` RETURNING 1) SELECT toolgate_wrong_guess() WHERE NOT EXISTS (SELECT FROM changed)`, args...)
}

// expectTrue returns the value of a condition that nearly always holds.
func (t *tx) expectTrue(condition string, args ...any) (bool, error) {
	if t.guesses == nil {
		return t.get(`SELECT 1 WHERE `+condition, args, new(int))
	}
	return true, t.exec(`SELECT toolgate_wrong_guess() WHERE (`+condition+`) IS NOT TRUE`, args...)
}

// ifGuessWasWrong has do called if the server undoes the transaction because of the last expectation.
func (t *tx) ifGuessWasWrong(do func()) {
	if t.guesses != nil {
		t.guesses.onWrongGuess(do)
	}
}

// changeLater is [conn.change] for a caller that needs the answer only after the commit.
func (t *tx) changeLater(changed *bool, query string, args ...any) (err error) {
	if t.guesses == nil {
		*changed, err = t.change(query, args...)
		return err
	}
	t.guesses.queueChange(changed, query, storableArgs(args))
	return nil
}

// getLater is [conn.get] for a caller that needs the row only after the commit.
func (t *tx) getLater(query string, args []any, into ...any) error {
	if t.guesses == nil {
		_, err := t.get(query, args, into...)
		return err
	}
	t.guesses.queueEach(query, storableArgs(args), into, func() error { return nil })
	return nil
}

type orderedStep struct {
	row string
	job *job
	do  func() error
}

// inOrder calls do, which locks a row that other processes may want too. On PostgreSQL these calls come
// last, in the order of their rows' names, so what they find must not matter to the rest of the work.
func (t *tx) inOrder(row string, do func() error) error {
	if t.db.hasOneWriter() {
		return do()
	}
	t.ordered = append(t.ordered, orderedStep{row, t.job, do})
	return nil
}

// lockName keeps other transactions from locking the same name, which need not be that of any row.
func (t *tx) lockName(name string) error {
	server, ok := t.db.engine.(*postgres)
	if !ok {
		return nil
	}
	return t.exec(`SELECT pg_advisory_xact_lock(hashtextextended(?, ?))`, server.schema+name, applicationID)
}

// run does the work of jobs, and all that is left for the end. It gives each job its answer.
func (t *tx) run(jobs []*job) error {
	for _, j := range jobs {
		t.job = j
		if j.err = j.do(t); failed(j.err) {
			return j.err
		}
	}
	t.job = nil
	return t.flush()
}

func (t *tx) flush() error {
	if t.guesses != nil && len(t.ordered)+len(t.balances.postings) > 0 {
		t.guesses.waitForLocks()
	}
	slices.SortStableFunc(t.ordered, func(a, b orderedStep) int { return cmp.Compare(a.row, b.row) })
	for _, step := range t.ordered {
		t.job = step.job
		if err := step.do(); err != nil {
			return err
		}
	}
	t.job = nil
	if err := t.applyPostings(); err != nil {
		return err
	}
	if err := t.writeSums(); err != nil {
		return err
	}
	return t.writeBalances() // last, since everybody waits for them
}
