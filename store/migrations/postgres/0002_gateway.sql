-- The gateway's keys. A revoked one keeps its row, so that its name and its spending stay its own.
CREATE TABLE toolgate_keys (
	name text COLLATE "C" PRIMARY KEY,
	hash text COLLATE "C" NOT NULL UNIQUE,
	settings bytea NOT NULL, -- JSON
	paced bigint NOT NULL DEFAULT 0 -- microseconds: when its rate limit will have refilled
);

-- What the gateway delivered: a row for each call, or for a turn with none that had hidden turns.
CREATE TABLE toolgate_deliveries (
	run text COLLATE "C" NOT NULL,
	seq bigint NOT NULL,
	owner text COLLATE "C" NOT NULL,
	anchor text COLLATE "C" NOT NULL,
	hides bigint NOT NULL,
	expires bigint NOT NULL, -- milliseconds, by the store's clock
	data bytea, -- null once expired
	PRIMARY KEY (run, seq)
);
CREATE INDEX toolgate_deliveries_anchor ON toolgate_deliveries (anchor, owner, expires);
CREATE INDEX toolgate_deliveries_expires ON toolgate_deliveries (expires);
