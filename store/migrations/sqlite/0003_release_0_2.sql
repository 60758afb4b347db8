-- The gateway's conversations become runs of the journal. See upgrade3.go for the rows that move after this file has run.

ALTER TABLE toolgate_runs ADD COLUMN expires INTEGER; -- milliseconds, by the store's clock; null for never
CREATE INDEX toolgate_runs_expires ON toolgate_runs (expires) WHERE expires IS NOT NULL;

-- The names by which a request finds its external run, such as the ids of the calls that it was given.
CREATE TABLE toolgate_anchors (
	anchor TEXT NOT NULL,
	owner TEXT NOT NULL,
	run TEXT NOT NULL, -- its id
	PRIMARY KEY (anchor, owner)
) STRICT, WITHOUT ROWID;

-- What an external run keeps only while a call waits for approval.
CREATE TABLE toolgate_held (
	run INTEGER NOT NULL, -- its number
	name TEXT NOT NULL,
	data BLOB NOT NULL,
	PRIMARY KEY (run, name)
) STRICT;

-- The tools, broken rules and context values by which runs are selected.
CREATE TABLE toolgate_tags (
	run INTEGER NOT NULL, -- its number
	tag TEXT NOT NULL,
	started INTEGER NOT NULL, -- the run's, so that the index has a tag's runs in the order of a list
	PRIMARY KEY (run, tag)
) STRICT, WITHOUT ROWID;
CREATE INDEX toolgate_tags_tag ON toolgate_tags (tag, started);

-- The key that was given each container and file of the API.
CREATE TABLE toolgate_resources (
	id TEXT PRIMARY KEY,
	owner TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Whether a run has a call that was approved and has not run.
ALTER TABLE toolgate_runs ADD COLUMN approved INTEGER NOT NULL DEFAULT 0;
CREATE INDEX toolgate_runs_approved ON toolgate_runs (started, id) WHERE approved = 1;

-- The text that a search reads leaves the run's row, which is written again at each append. See search.go.
DROP TRIGGER toolgate_search_update;
DROP TRIGGER toolgate_search_delete;
DROP TABLE toolgate_search;
DROP INDEX toolgate_runs_started;
CREATE INDEX toolgate_runs_started ON toolgate_runs (started, id, owner);
ALTER TABLE toolgate_runs DROP COLUMN search;

CREATE TABLE toolgate_texts (
	run INTEGER PRIMARY KEY, -- its number
	search TEXT NOT NULL
) STRICT;

-- The runs that have each sequence of three characters. A deleted run leaves no trace in it.
CREATE VIRTUAL TABLE toolgate_search USING fts5 (search, content = toolgate_texts, content_rowid = run,
	tokenize = 'trigram case_sensitive 1', detail = none, columnsize = 0);
INSERT INTO toolgate_search (toolgate_search, rank) VALUES ('secure-delete', 1);
CREATE TRIGGER toolgate_search_insert AFTER INSERT ON toolgate_texts BEGIN
	INSERT INTO toolgate_search (rowid, search) VALUES (new.run, new.search);
END;
CREATE TRIGGER toolgate_search_update AFTER UPDATE ON toolgate_texts BEGIN
	INSERT INTO toolgate_search (toolgate_search, rowid, search) VALUES ('delete', old.run, old.search);
	INSERT INTO toolgate_search (rowid, search) VALUES (new.run, new.search);
END;
CREATE TRIGGER toolgate_search_delete AFTER DELETE ON toolgate_texts BEGIN
	INSERT INTO toolgate_search (toolgate_search, rowid, search) VALUES ('delete', old.run, old.search);
END;

-- The indexes through which rules read the calls of all runs. See index.go.

CREATE TABLE toolgate_indexes (
	id TEXT PRIMARY KEY, -- a digest of the definition
	definition BLOB NOT NULL,
	filled INTEGER NOT NULL -- the number of the last run that it has been filled from
) STRICT;

CREATE TABLE toolgate_index_keys (
	key TEXT PRIMARY KEY,
	version INTEGER NOT NULL -- random, and new with each call that is added
) STRICT, WITHOUT ROWID;

CREATE TABLE toolgate_index_calls (
	key TEXT NOT NULL,
	at INTEGER NOT NULL, -- nanoseconds
	slot TEXT NOT NULL,
	seq INTEGER NOT NULL,
	open INTEGER NOT NULL, -- 1 until it has a result
	expires INTEGER, -- milliseconds; null for never
	data BLOB NOT NULL,
	PRIMARY KEY (key, at, slot, seq)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX toolgate_index_calls_open ON toolgate_index_calls (slot, key) WHERE open = 1;
CREATE INDEX toolgate_index_calls_expires ON toolgate_index_calls (expires) WHERE expires IS NOT NULL;

-- The calls that a person has said did not happen. They stay out of indexes that are added later.
CREATE TABLE toolgate_released_calls (
	slot TEXT NOT NULL,
	seq INTEGER NOT NULL,
	PRIMARY KEY (slot, seq)
) STRICT, WITHOUT ROWID;

-- When the latest calls under each rate limit started. See rates.go.
CREATE TABLE toolgate_rate_starts (
	name TEXT NOT NULL,
	number INTEGER NOT NULL, -- counts the name's starts
	at INTEGER NOT NULL, -- milliseconds, by the store's clock
	expires INTEGER NOT NULL,
	PRIMARY KEY (name, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX toolgate_rate_starts_expires ON toolgate_rate_starts (expires);

-- Balances that SQL can add to, and sums that lock nothing. See balances.go and sums.go.

-- From now on toolgate_holds may also have a few settled rows. See ledger_filing.go.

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

-- The people who may use the dashboard. A revoked one keeps its row, so that its name stays barred.
CREATE TABLE toolgate_users (
	name TEXT PRIMARY KEY,
	hash TEXT UNIQUE, -- of the token; null if there is none
	settings BLOB NOT NULL -- JSON
) STRICT, WITHOUT ROWID;

-- The browsers that are signed in.
CREATE TABLE toolgate_sign_ins (
	hash TEXT PRIMARY KEY, -- of the cookie
	name TEXT NOT NULL, -- of the user
	expires INTEGER NOT NULL, -- milliseconds, by the store's clock
	claims BLOB -- JSON from the identity provider; null after a sign-in with a token
) STRICT, WITHOUT ROWID;

-- Who changed which key or user, and when. Rows are only ever added.
CREATE TABLE toolgate_changes (
	number INTEGER PRIMARY KEY,
	at INTEGER NOT NULL, -- milliseconds, by the store's clock
	data BLOB NOT NULL -- JSON
) STRICT;

-- The secret that a key had before it was last rotated.
ALTER TABLE toolgate_keys ADD COLUMN old_hash TEXT;
CREATE INDEX toolgate_keys_old_hash ON toolgate_keys (old_hash) WHERE old_hash IS NOT NULL;

-- Events on their way to webhooks. See outbox.go. Times are the store's, in milliseconds.

CREATE TABLE toolgate_subscriptions (
	type TEXT NOT NULL,
	receiver TEXT NOT NULL,
	expires INTEGER NOT NULL,
	PRIMARY KEY (type, receiver)
) STRICT, WITHOUT ROWID;

CREATE TABLE toolgate_outbox (
	receiver TEXT NOT NULL,
	type TEXT NOT NULL,
	id TEXT NOT NULL,
	data BLOB NOT NULL,
	attempts INTEGER NOT NULL DEFAULT 0,
	due INTEGER, -- null once it is delivered
	expires INTEGER NOT NULL,
	PRIMARY KEY (receiver, type, id)
) STRICT;
CREATE INDEX toolgate_outbox_due ON toolgate_outbox (receiver, type, due);
CREATE INDEX toolgate_outbox_expires ON toolgate_outbox (expires);

-- Each row of toolgate_ledger now also counts in a daily sum of its owner. See totals.go.

INSERT INTO toolgate_ledger_days
SELECT 2, time - time % 86400000000, owner, model, tool, count(*),
	sum(calls), sum(held), sum(exact), sum(upper_bound), sum(unpriced), sum(saved),
	sum(input_tokens), sum(output_tokens), sum(cache_read_tokens), sum(cache_write_tokens)
FROM toolgate_ledger GROUP BY 2, 3, 4, 5;
