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
