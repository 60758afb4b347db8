-- The gateway's keys. A revoked one keeps its row, so that its name and its spending stay its own.
CREATE TABLE toolgate_keys (
	name TEXT PRIMARY KEY,
	hash TEXT NOT NULL UNIQUE,
	settings BLOB NOT NULL, -- JSON
	paced INTEGER NOT NULL DEFAULT 0 -- microseconds: when its rate limit will have refilled
) STRICT, WITHOUT ROWID;

-- What the gateway delivered: a row for each call, or for a turn with none that had hidden turns.
CREATE TABLE toolgate_deliveries (
	run TEXT NOT NULL,
	seq INTEGER NOT NULL,
	owner TEXT NOT NULL,
	anchor TEXT NOT NULL,
	hides INTEGER NOT NULL,
	expires INTEGER NOT NULL, -- milliseconds, by the store's clock
	data BLOB, -- null once expired
	PRIMARY KEY (run, seq)
) STRICT, WITHOUT ROWID;
CREATE INDEX toolgate_deliveries_anchor ON toolgate_deliveries (anchor, owner, expires);
CREATE INDEX toolgate_deliveries_expires ON toolgate_deliveries (expires);
