-- The indexes through which rules read the calls of all runs. See index.go.

CREATE TABLE toolgate_indexes (
	id text COLLATE "C" PRIMARY KEY, -- a digest of the definition
	definition bytea NOT NULL,
	filled bigint NOT NULL -- the number of the last run that it has been filled from
);

CREATE TABLE toolgate_index_keys (
	key text COLLATE "C" PRIMARY KEY,
	version bigint NOT NULL -- random, and new with each call that is added
);

CREATE TABLE toolgate_index_calls (
	key text COLLATE "C" NOT NULL,
	at bigint NOT NULL, -- nanoseconds
	slot text COLLATE "C" NOT NULL,
	seq bigint NOT NULL,
	open bigint NOT NULL, -- 1 until it has a result
	expires bigint, -- milliseconds; null for never
	data bytea NOT NULL,
	PRIMARY KEY (key, at, slot, seq)
);
CREATE UNIQUE INDEX toolgate_index_calls_open ON toolgate_index_calls (slot, key) WHERE open = 1;
CREATE INDEX toolgate_index_calls_expires ON toolgate_index_calls (expires) WHERE expires IS NOT NULL;

-- The calls that a person has said did not happen. They stay out of indexes that are added later.
CREATE TABLE toolgate_released_calls (
	slot text COLLATE "C" NOT NULL,
	seq bigint NOT NULL,
	PRIMARY KEY (slot, seq)
);

-- When the latest calls under each rate limit started. See rates.go.
CREATE TABLE toolgate_rate_starts (
	name text COLLATE "C" NOT NULL,
	number bigint NOT NULL, -- counts the name's starts
	at bigint NOT NULL, -- milliseconds, by the store's clock
	expires bigint NOT NULL,
	PRIMARY KEY (name, number)
);
CREATE INDEX toolgate_rate_starts_expires ON toolgate_rate_starts (expires);
