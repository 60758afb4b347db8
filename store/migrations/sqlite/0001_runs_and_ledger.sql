-- Times are from 1970, in the unit that each comment gives. Money is in nano-dollars.

-- The processes that hold leases. Each renews one row, however many runs it drives.
CREATE TABLE toolgate_drivers (
	id TEXT PRIMARY KEY,
	beat INTEGER NOT NULL -- milliseconds, by the store's clock
) STRICT, WITHOUT ROWID;

CREATE TABLE toolgate_runs (
	number INTEGER PRIMARY KEY,
	id TEXT NOT NULL UNIQUE,
	owner TEXT NOT NULL,
	epoch INTEGER NOT NULL,
	driver TEXT NOT NULL, -- empty while the run is free
	records INTEGER NOT NULL DEFAULT 0,
	summary BLOB, -- JSON; lists select by the columns below, which repeat parts of it
	started INTEGER, -- nanoseconds; null until the first record
	stop TEXT NOT NULL DEFAULT '',
	pending INTEGER NOT NULL DEFAULT 0,
	refused INTEGER NOT NULL DEFAULT 0,
	search TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX toolgate_runs_started ON toolgate_runs (started, id, search);
CREATE INDEX toolgate_runs_owner ON toolgate_runs (owner, started, id) WHERE owner <> '';
CREATE INDEX toolgate_runs_stop ON toolgate_runs (stop, started, id);
CREATE INDEX toolgate_runs_pending ON toolgate_runs (started, id) WHERE pending = 1;
CREATE INDEX toolgate_runs_refused ON toolgate_runs (started, id) WHERE refused = 1;

-- The runs that have each sequence of three characters. A deleted run leaves no trace in it.
CREATE VIRTUAL TABLE toolgate_search USING fts5 (search, content = toolgate_runs, content_rowid = number,
	tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0);
INSERT INTO toolgate_search (toolgate_search, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER toolgate_search_update AFTER UPDATE OF search ON toolgate_runs WHEN old.search <> new.search BEGIN
	INSERT INTO toolgate_search (toolgate_search, rowid, search) SELECT 'delete', old.number, old.search WHERE old.search <> '';
	INSERT INTO toolgate_search (rowid, search) VALUES (new.number, new.search);
END;
CREATE TRIGGER toolgate_search_delete AFTER DELETE ON toolgate_runs WHEN old.search <> '' BEGIN
	INSERT INTO toolgate_search (toolgate_search, rowid, search) VALUES ('delete', old.number, old.search);
END;

CREATE TABLE toolgate_records (
	run INTEGER NOT NULL, -- its number
	seq INTEGER NOT NULL,
	checksum INTEGER NOT NULL, -- CRC-32 (IEEE) of data
	data BLOB NOT NULL,
	PRIMARY KEY (run, seq)
) STRICT;

-- Sums of the records, for each day (UTC) and, under the lowest possible day, for all time.
CREATE TABLE toolgate_tool_days (
	day INTEGER NOT NULL,
	tool TEXT NOT NULL,
	calls INTEGER NOT NULL,
	refused INTEGER NOT NULL,
	errors INTEGER NOT NULL,
	elapsed BLOB, -- a histogram
	PRIMARY KEY (day, tool)
) STRICT, WITHOUT ROWID;

CREATE TABLE toolgate_rule_days (
	day INTEGER NOT NULL,
	tool TEXT NOT NULL,
	rule TEXT NOT NULL,
	calls INTEGER NOT NULL,
	PRIMARY KEY (day, tool, rule)
) STRICT, WITHOUT ROWID;

CREATE TABLE toolgate_balances (
	name TEXT PRIMARY KEY,
	balance BLOB -- JSON
) STRICT, WITHOUT ROWID;

-- Calls in progress. A row moves to toolgate_ledger when it is settled or expires.
CREATE TABLE toolgate_holds (
	id TEXT NOT NULL,
	time INTEGER NOT NULL, -- microseconds
	state TEXT NOT NULL,
	run TEXT NOT NULL,
	part TEXT NOT NULL,
	owner TEXT NOT NULL,
	epoch INTEGER NOT NULL,
	budgets TEXT NOT NULL, -- a name to a line
	model TEXT NOT NULL,
	tool TEXT NOT NULL,
	reply_id TEXT NOT NULL,
	calls INTEGER NOT NULL,
	held INTEGER NOT NULL,
	exact INTEGER NOT NULL,
	upper_bound INTEGER NOT NULL,
	unpriced INTEGER NOT NULL,
	saved INTEGER NOT NULL,
	input_tokens INTEGER NOT NULL,
	output_tokens INTEGER NOT NULL,
	cache_read_tokens INTEGER NOT NULL,
	cache_write_tokens INTEGER NOT NULL,
	expires INTEGER, -- milliseconds, by the store's clock; null for never
	PRIMARY KEY (id)
) STRICT, WITHOUT ROWID;

-- It has row ids, which keep its indexes small: a commit writes each page that it touches.
CREATE TABLE toolgate_ledger (
	id TEXT NOT NULL,
	time INTEGER NOT NULL, -- microseconds
	state TEXT NOT NULL,
	run TEXT NOT NULL,
	part TEXT NOT NULL,
	owner TEXT NOT NULL,
	epoch INTEGER NOT NULL,
	budgets TEXT NOT NULL, -- a name to a line
	model TEXT NOT NULL,
	tool TEXT NOT NULL,
	reply_id TEXT NOT NULL,
	calls INTEGER NOT NULL,
	held INTEGER NOT NULL,
	exact INTEGER NOT NULL,
	upper_bound INTEGER NOT NULL,
	unpriced INTEGER NOT NULL,
	saved INTEGER NOT NULL,
	input_tokens INTEGER NOT NULL,
	output_tokens INTEGER NOT NULL,
	cache_read_tokens INTEGER NOT NULL,
	cache_write_tokens INTEGER NOT NULL,
	PRIMARY KEY (id)
) STRICT;
CREATE INDEX toolgate_ledger_time ON toolgate_ledger (time);
CREATE INDEX toolgate_ledger_run ON toolgate_ledger (run, time) WHERE run <> '';
CREATE INDEX toolgate_ledger_owner ON toolgate_ledger (owner, time) WHERE owner <> '';

-- Sums of toolgate_ledger for each day (UTC). Each row counts twice: with by_budget at 1 under
-- its budgets, and at 0 under none, so that a budget for each customer slows no other total.
CREATE TABLE toolgate_ledger_days (
	by_budget INTEGER NOT NULL,
	time INTEGER NOT NULL, -- of midnight, in microseconds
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
	cache_write_tokens INTEGER NOT NULL,
	PRIMARY KEY (by_budget, time, budgets, model, tool)
) STRICT, WITHOUT ROWID;
