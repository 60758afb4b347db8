-- Balances that SQL can add to, and sums that lock nothing. See balances.go and sums.go.

-- The new name also stops a process of an earlier release, which would overlook the columns beside it.
ALTER TABLE toolgate_balances RENAME COLUMN balance TO base;
ALTER TABLE toolgate_balances ADD COLUMN spent INTEGER NOT NULL DEFAULT 0;
ALTER TABLE toolgate_balances ADD COLUMN held INTEGER NOT NULL DEFAULT 0;
ALTER TABLE toolgate_balances ADD COLUMN held_for_tools INTEGER NOT NULL DEFAULT 0;

-- When the balance was made, in milliseconds, if it keeps the cap of a gateway's run. See rollup.go.
ALTER TABLE toolgate_balances ADD COLUMN run_since INTEGER;
UPDATE toolgate_balances SET run_since = unixepoch() * 1000
	WHERE substr(name, 1, 4) = 'run:' AND EXISTS (SELECT 1 FROM toolgate_ledger WHERE run = substr(name, 5) AND run <> '');
CREATE INDEX toolgate_balances_run ON toolgate_balances (run_since, name) WHERE run_since IS NOT NULL;

-- What is yet to be added to toolgate_ledger_days. It stays empty in SQLite.
CREATE TABLE toolgate_recent_spending (
	number INTEGER PRIMARY KEY,
	by_budget INTEGER NOT NULL,
	time INTEGER NOT NULL,
	budgets TEXT NOT NULL,
	model TEXT NOT NULL,
	tool TEXT NOT NULL,
	entries INTEGER NOT NULL,
	calls INTEGER NOT NULL,
	held INTEGER NOT NULL,
	exact INTEGER NOT NULL,
	upper_bound INTEGER NOT NULL,
	unpriced INTEGER NOT NULL,
	saved INTEGER NOT NULL,
	input_tokens INTEGER NOT NULL,
	output_tokens INTEGER NOT NULL,
	cache_read_tokens INTEGER NOT NULL,
	cache_write_tokens INTEGER NOT NULL
) STRICT;

-- What is yet to be added to toolgate_tool_days or, with a rule, to toolgate_rule_days. It stays empty in SQLite.
CREATE TABLE toolgate_recent_calls (
	number INTEGER PRIMARY KEY,
	day INTEGER NOT NULL,
	tool TEXT NOT NULL,
	rule TEXT,
	calls INTEGER NOT NULL,
	refused INTEGER NOT NULL,
	errors INTEGER NOT NULL,
	elapsed BLOB
) STRICT;
